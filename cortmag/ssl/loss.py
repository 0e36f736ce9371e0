"""SimCLR's contrastive loss."""

import torch
from torch import Tensor
from torch.nn import functional


def nt_xent(embeddings: Tensor, temperature: float = 0.07) -> tuple[Tensor, Tensor]:
    """The NT-Xent loss of embeddings (views, B, D), and the top-1 accuracy in percent.

    Each pair of views of an image competes with the views of the other images, and never with a
    third view of its own.

    Examples
    --------
    >>> loss, accuracy = nt_xent(torch.eye(4).expand(2, 4, 4))
    >>> float(accuracy)
    100.0
    """
    views, count, _ = embeddings.shape
    with torch.autocast(embeddings.device.type, enabled=False):
        unit = functional.normalize(embeddings.float().flatten(0, 1), dim=1)
        logits = unit @ unit.T / temperature  # (views * B, views * B)
        rows = torch.arange(views * count, device=embeddings.device)
        negatives = logits.masked_fill(rows[:, None] % count == rows % count, -torch.inf)
        partners = rows[:, None] + count * torch.arange(1, views, device=embeddings.device)
        positives = logits.gather(1, partners % (views * count))  # (views * B, views - 1)
        loss = functional.softplus(negatives.logsumexp(dim=1, keepdim=True) - positives).mean()
        accuracy = 100 * (positives > negatives.amax(dim=1, keepdim=True)).float().mean()
    return loss, accuracy
