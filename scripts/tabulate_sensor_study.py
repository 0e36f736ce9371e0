"""Print the tables of docs/sensor-study.md, from the study's results."""

from pathlib import Path

import numpy as np
import xarray as xr

from cortmag.experiments import load_results, summarize

RESULTS = Path(__file__).parents[1] / "data" / "results"
HUMAN, FLAT = "e2 1.42°", ("flat 8°", "flat 4°", "flat 2°")
SCENES = ("exact gaze", "inexact gaze", "SimCLR", "photographs", "saliency")

Rows = list[list[str]]


def lead(results: xr.Dataset, scene: str, looks: int, flat: str) -> str:
    """By how much the human-shaped sensor beats a flat one, in bold if the interval excludes 0."""
    at_looks = results.sel(n_fixations=looks)
    summary = summarize(at_looks, "guided_accuracy", baseline=f"{scene}, {flat}")
    human = summary.sel(label=f"{scene}, {HUMAN}")
    mean, low, high = (float(human[f"difference{end}"]) for end in ("", "_ci_low", "_ci_high"))
    mark = "**" if low * high > 0 else ""
    return f"{mark}{mean:z.1f}{mark} ({low:z.1f} to {high:z.1f})".replace("-", "−")


def leads(results: xr.Dataset) -> Rows:
    rows = [["Conditions", "Looks", *(f"Over {flat}" for flat in FLAT)]]
    for scene in SCENES:
        for looks in (8, 1):
            rows.append([scene, str(looks), *(lead(results, scene, looks, flat) for flat in FLAT)])
    return rows


def by_epochs(*studies: xr.Dataset) -> Rows:
    wide, narrow = FLAT[0], FLAT[-1]
    sensors = (wide, HUMAN, narrow)
    rows = [["Epochs", *(f"{each}, %" for each in sensors), f"Over {wide}", f"Over {narrow}"]]
    for results in studies:
        means = summarize(results.sel(n_fixations=8), "guided_accuracy")["mean"]
        accuracies = (f"{float(means.sel(label=f'exact gaze, {each}')):.1f}" for each in sensors)
        margins = (lead(results, "exact gaze", 8, flat) for flat in (wide, narrow))
        rows.append([str(int(results.epochs.max())), *accuracies, *margins])
    return rows


def conditions(results: xr.Dataset) -> Rows:
    def mean(score: str, **at: object) -> xr.DataArray:
        return summarize(results.sel(at), score)["mean"]

    def brain(recording: str) -> xr.DataArray:
        return mean("brain_similarity", recording=recording, layer="layer3")

    guided = mean("guided_accuracy", n_fixations=8)
    columns = {
        "Spacing, px": (guided.foveal_spacing_px, ".1f"),
        "Overlap": (guided.view_overlap, ".2f"),
        "Pairs, %": (mean("simclr_accuracy"), ".0f"),
        "1 look, %": (mean("guided_accuracy", n_fixations=1), ".1f"),
        "8 looks, %": (guided, ".1f"),
        "Transfer, %": (mean("transfer_accuracy", dataset="stl10-small"), ".1f"),
        "Early cortex": (brain("cichy2014_evc"), ".3f"),
        "IT": (brain("cichy2014_it"), ".3f"),
    }

    def row(label: str) -> list[str]:
        cells = ((each.to_series().get(label, np.nan), form) for each, form in columns.values())
        numbers = ("" if np.isnan(each) else format(each, form) for each, form in cells)
        return [f"`{label.partition(', ')[2]}`", *numbers]

    rows = [["Condition", *columns]]
    for scene in SCENES:
        rows.append([f"**{scene}**", *[""] * len(columns)])
        rows += [row(label) for label in guided.label.values if label.startswith(scene)]
    return rows


def markdown(rows: Rows) -> str:
    ruled = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in ruled)


if __name__ == "__main__":
    study, longer = (load_results(RESULTS / f"sensor-study{end}") for end in ("", "-longer"))
    print(*map(markdown, (leads(study), by_epochs(study, longer), conditions(study))), sep="\n\n")
