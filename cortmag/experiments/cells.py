"""The cells of a sweep: what each is called, and the file that lists them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cortmag import storage
from cortmag.errors import InputError
from cortmag.experiments.descriptors import as_text, map_name
from cortmag.experiments.runs import RunFolder
from cortmag.retinotopy import RadialMap
from cortmag.settings import Settings, load_settings

SWEEP_FORMAT = 1
SWEEP_FILE = "sweep.json"


@dataclass(frozen=True)
class Cell:
    """One run of a study: its condition, its settings, and the measures to take afterwards."""

    id: str
    condition: str
    settings: Settings
    evaluate: tuple[str, ...] = ()

    def folder(self, sweep: Path) -> RunFolder:
        """Where the run lives. It goes by id, so renaming a condition keeps its runs."""
        return RunFolder(sweep / "runs" / self.id)


def write_cells(sweep: Path, study: str, cells: Sequence[Cell]) -> None:
    """List a sweep's cells, with each map stored once and no setting that is at its default."""
    numbers: dict[RadialMap, int] = {}
    listed = []
    for cell in cells:
        settings = cell.settings.model_dump(mode="json", exclude_defaults=True, exclude={"map"})
        if cell.settings.view == "magnify":
            settings["map"] = [numbers.setdefault(each, len(numbers)) for each in cell.settings.map]
        listed.append({"id": cell.id, "condition": cell.condition, "settings": settings})
    fields = {"study": study, "cells": listed, "maps": [each.to_dict() for each in numbers]}
    storage.write_json(sweep / SWEEP_FILE, storage.header("sweep", SWEEP_FORMAT) | fields)


def read_cells(sweep: Path) -> list[Cell]:
    """The cells that a sweep folder lists."""
    fields = storage.read_json(sweep / SWEEP_FILE, "sweep", SWEEP_FORMAT)
    try:
        maps = [RadialMap.from_dict(each) for each in fields["maps"]]
        unused = [RadialMap.load("paper")]
        cells = []
        for cell in fields["cells"]:
            chosen = [maps[number] for number in cell["settings"].get("map", ())] or unused
            settings = load_settings(**cell["settings"] | {"map": chosen})
            cells.append(Cell(cell["id"], cell["condition"], settings))
    except (LookupError, TypeError, InputError) as error:
        raise InputError(
            f"{sweep / SWEEP_FILE} is damaged, or from a later cortmag: {error}"
        ) from error
    return cells


def label_cells(cells: Sequence[Cell], images: Sequence[str] | None = None) -> list[str]:
    """Each cell's condition, followed by the settings that vary within that condition.

    Cells share a label only when they differ in nothing but the seed, so scores under one label
    are replicates. `images` names each cell's images, where their paths are not to be trusted.
    """
    spelled = []
    for number, (cell, name) in enumerate(zip(cells, name_maps(cells), strict=True)):
        used = cell.settings.effective() | ({"images": images[number]} if images else {})
        used |= {"map": name or None, "seed": None}
        spelled.append({key: as_text(value) for key, value in used.items() if value is not None})
    seen: dict[tuple[str, str], set[str | None]] = defaultdict(set)
    for cell, texts in zip(cells, spelled, strict=True):
        for key in cell.settings.effective():
            seen[cell.condition, key].add(texts.get(key))

    labels = []
    for cell, texts in zip(cells, spelled, strict=True):
        varying = [
            text if key == "map" else f"{key}={text}"
            for key, text in texts.items()
            if len(seen[cell.condition, key]) > 1
        ]
        # "cover, cover=[0.1, 0.5]" would only repeat itself.
        repeats = varying and varying[0].startswith(f"{cell.condition}=")
        label = ", ".join(varying if repeats else [cell.condition, *varying])
        origins = {each.origin for each in cell.settings.effective().get("map", ())}
        for origin in ("reconstructed", "synthetic"):
            if origin in origins and origin not in label:
                label += f" ({origin} map)"
        labels.append(label)
    return labels


def name_maps(cells: Sequence[Cell]) -> list[str]:
    """The name of each cell's map, which is blank without one and differs where the maps do."""
    maps = [cell.settings.effective().get("map", ()) for cell in cells]
    return tell_apart(
        (map_name(each), storage.digest([one.fingerprint for one in each])) for each in maps
    )


def tell_apart(named: Iterable[tuple[str, str]]) -> list[str]:
    """Names from (name, hash) pairs, with the hash added where different things share a name."""
    pairs = list(named)
    hashes: dict[str, set[Any]] = defaultdict(set)
    for name, content in pairs:
        hashes[name].add(content)
    return [name if len(hashes[name]) == 1 else f"{name} #{content[:6]}" for name, content in pairs]
