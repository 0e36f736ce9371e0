import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import FakeData
from torchvision.transforms import v2

from cortmag.ssl import Magnify, load_images, make_encoder, simclr_views

# Python 3.12 warns of any fork once threads exist, which is just the case under test.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def test_composes_with_torchvision(noise):
    picture, warp = Image.fromarray(noise(40, 50, 3).numpy()), Magnify(size=24)
    composed = v2.Compose([v2.ToImage(), warp, v2.Normalize([0.5] * 3, [0.25] * 3)])
    with torch.random.fork_rng(devices=[]):
        expected = (warp(picture) - 0.5) / 0.25
    torch.testing.assert_close(composed(picture), expected)


def test_forked_workers_run_after_threads_and_never_repeat_a_draw(noise):
    views, before = simclr_views(size=96), torch.get_num_threads()
    torch.set_num_threads(2)
    copies = noise(1, 3, 96, 96).expand(32, -1, -1, -1)
    views(copies)
    torch.set_num_threads(before)

    def two_epochs():
        loader = DataLoader(
            [copies] * 2,
            batch_size=None,
            collate_fn=views,
            num_workers=2,
            multiprocessing_context="fork",
            generator=torch.Generator().manual_seed(0),
            timeout=120,
        )
        return torch.cat([first for _ in range(2) for first, _ in loader])

    made = two_epochs()
    assert len(made.unique(dim=0)) == 128
    assert torch.equal(made, two_epochs())


def test_spawned_workers_give_what_forked_ones_do():
    data = FakeData(4, (3, 20, 30), transform=simclr_views(size=16, radial_map="horton-hoyt"))

    def first_batch(context):
        seed = torch.Generator().manual_seed(0)
        loader = DataLoader(data, 4, num_workers=1, multiprocessing_context=context, generator=seed)
        return next(iter(loader))[0][0]

    assert torch.equal(first_batch("spawn"), first_batch("fork"))


def test_trains_inside_a_lightly_loop(monkeypatch):
    # Otherwise importing lightly asks its makers' server for the latest version.
    monkeypatch.setenv("LIGHTLY_DID_VERSION_CHECK", "True")
    from lightly.data import LightlyDataset
    from lightly.loss import NTXentLoss
    from lightly.models.modules import SimCLRProjectionHead

    torch.manual_seed(0)
    pictures = Pictures(load_images("synthetic:64", 32).unlabeled.read(slice(None)))
    data = LightlyDataset.from_torch_dataset(pictures, transform=simclr_views(size=32, cover=0.5))
    model = torch.nn.Sequential(make_encoder("small"), SimCLRProjectionHead(256, 64, 32))
    criterion, optimizer = NTXentLoss(0.2), torch.optim.Adam(model.parameters(), 1e-3)
    losses = []
    for _ in range(40):
        for (first, second), _, _ in DataLoader(data, batch_size=32, shuffle=True):
            loss = criterion(model(first), model(second))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert sum(losses[-8:]) < 0.9 * sum(losses[:8])


class Pictures(FakeData):
    def __init__(self, pixels):
        super().__init__(len(pixels))
        self.pixels = pixels

    def __getitem__(self, index):
        return self.transform(v2.functional.to_pil_image(self.pixels[index])), 0
