"""Fit SaccadeFixations' defaults to OSIE's scanpaths, and compare its lengths with held-out ones.

    python scripts/fit_saccades.py DATA

DATA holds images/, all of one size, and fixations.csv with the columns image, subject, order, x
and y. Every fourth image by name is held out.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy.optimize import minimize
from scipy.stats import wasserstein_distance

from cortmag.ssl.views.fixations import UniformFixations
from cortmag.ssl.views.saccades import SaccadeFixations
from cortmag.ssl.views.scene import Scene

STEPS = 6
SHAPE = (24, 32)
BOUNDS = {
    "length": (0.05, 1),
    "spread": (0.2, 2),
    "inhibition": (0, 1),
    "inhibition_radius": (0.02, 0.5),
}


def scanpaths(table):
    """The first STEPS fixations of every viewing that has so many: (STEPS, viewings, 2)."""
    viewings = table.sort_values("order").groupby(["image", "subject"])
    paths = [seen[["x", "y"]].to_numpy()[:STEPS] for _, seen in viewings if len(seen) >= STEPS]
    return torch.tensor(np.stack(paths, axis=1), dtype=torch.float32)


def surprise(model, paths, width, height):
    """The negative log-likelihood per saccade."""
    scene, total = Scene(paths.shape[1], height, width), 0.0
    for step in range(1, STEPS):
        column, row = (paths[step] * torch.tensor([SHAPE[1] / width, SHAPE[0] / height])).long().T
        cell = row.clamp(0, SHAPE[0] - 1) * SHAPE[1] + column.clamp(0, SHAPE[1] - 1)
        logits = model.log_density(scene, paths[:step], SHAPE).flatten(1)
        total += torch.nn.functional.cross_entropy(logits, cell).item()
    return total / (STEPS - 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    table = pd.read_csv(folder / "fixations.csv")
    with Image.open(folder / "images" / table.image[0]) as image:
        width, height = image.size
    held_out = table.image.isin(sorted(set(table.image))[::4])
    train, test = scanpaths(table[~held_out]), scanpaths(table[held_out])

    def model(values):
        return SaccadeFixations(**dict(zip(BOUNDS, map(float, values), strict=True)))

    best = minimize(
        lambda values: surprise(model(values), train, width, height),
        [0.25, 0.9, 0.3, 0.15],
        bounds=list(BOUNDS.values()),
        options={"eps": 1e-3, "ftol": 1e-6},
    )
    fitted = model(best.x.round(2))
    print(f"Fitted to {train.shape[1]} viewings: {fitted}")
    for inhibition in sorted({0, fitted.inhibition, 0.5}):
        other = model([fitted.length, fitted.spread, inhibition, fitted.inhibition_radius])
        print(
            f"  inhibition {inhibition}: {surprise(other, test, width, height):.3f} nats held out"
        )

    def lengths(paths):
        return paths.diff(dim=0).norm(dim=-1).flatten().numpy() / np.sqrt(width * height)

    scene, generator = Scene(10_000, height, width), torch.Generator().manual_seed(0)
    pooled = train.flatten(0, 1)
    drawn = {
        "saccades": fitted.draw(scene, scene.whole(STEPS), generator),
        "independent, uniform": UniformFixations().draw(scene, scene.whole(STEPS), generator),
        "independent, from human positions": pooled[
            torch.randint(len(pooled), (STEPS, scene.count), generator=generator)
        ],
    }
    human = lengths(test)
    print(f"{len(human)} held-out human saccades: median length {np.median(human):.3f}")
    for name, paths in drawn.items():
        median, distance = np.median(lengths(paths)), wasserstein_distance(human, lengths(paths))
        print(f"  {name}: median {median:.3f}, Wasserstein distance {distance:.3f}")


if __name__ == "__main__":
    main()
