"""Which vertices make up each region."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from cortmag.errors import InputError, did_you_mean
from cortmag.retinotopy.models import Array
from cortmag.retinotopy.surfaces.mesh import Mask


def select_regions(
    codes: Array, names: Mapping[str, float], wanted: Sequence[str], source: str
) -> dict[str, Mask]:
    """The mask of each region in `wanted`, written as "1", "V1_exvivo" or "V1=1,2"."""
    present = np.unique(codes[np.isfinite(codes)])
    offered = [name for name, code in names.items() if code in present]
    if not wanted:
        if not (set(present) <= {0, 1} and 1 in present and len(offered) <= 2):
            listed = ", ".join(offered[:40] or [f"{code:g}" for code in present[:40]])
            raise InputError(f"{source} has the labels {listed}. Choose with --region, as in V1=1.")
        wanted = [next((name for name in offered if names[name] == 1), "1")]
    regions = {}
    for text in wanted:
        name, _, members = text.rpartition("=")
        chosen = []
        for member in map(str.strip, members.split(",")):
            code = names.get(member, float(member) if member.isdecimal() else np.nan)
            if code not in present:
                numbers = ", ".join(f"{code:g}" for code in present[:40])
                hint = (
                    did_you_mean(member, offered)
                    if offered
                    else f"Its labels are the numbers {numbers}; name one as in --region V1=1."
                )
                raise InputError(f'{source} has no vertex labelled "{member}". {hint}')
            chosen.append(code)
        regions[name.strip() or members] = np.isin(codes, chosen)
    if len(regions) < len(wanted):
        raise InputError(f"Two regions have the same name: {', '.join(wanted)}.")
    return regions
