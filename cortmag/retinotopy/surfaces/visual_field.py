"""Where each vertex looks in the visual field, refusing units that cannot be right."""

from __future__ import annotations

import warnings

import numpy as np

from cortmag.errors import CortmagWarning, InputError
from cortmag.retinotopy.models import Array
from cortmag.retinotopy.tables.reader import MAX_ECCENTRICITY_DEG

# For each convention: the direction of its 0, counterclockwise from the right, and its sense.
ANGLE_CONVENTIONS = {
    "counterclockwise-from-right": (0, 1),
    "clockwise-from-right": (0, -1),
    "counterclockwise-from-up": (90, 1),
    "clockwise-from-up": (90, -1),
    "counterclockwise-from-left": (180, 1),
    "clockwise-from-left": (180, -1),
    "counterclockwise-from-down": (270, 1),
    "clockwise-from-down": (270, -1),
}


def check_eccentricity(values: Array, name: str, outer_deg: float) -> None:
    """Judge the unit by the region's well-fitted vertices."""
    if np.mean(values < 0) > 0.05:
        raise InputError(
            f"{name} is negative at {np.mean(values < 0):.0%} of the region. Is it eccentricity?"
        )
    high = np.quantile(values, 0.9)
    if high > MAX_ECCENTRICITY_DEG:
        raise InputError(
            f"{name} exceeds {high:.0f} at a tenth of the region, so it is not in degrees. If it "
            "is in pixels, as analyzePRF's is, give the degrees per pixel with --deg-per-unit."
        )
    beyond = np.mean(values > outer_deg)
    if beyond > 0.75 or values.max() < outer_deg / 2:
        message = (
            f"{name} has a median of {np.median(values):.3g} and a maximum of {values.max():.3g}, "
            f"but the range measured ends at {outer_deg:g}°. If it is not in degrees, give "
            "--deg-per-unit."
        )
        warnings.warn(message, CortmagWarning, stacklevel=2)


def check_threshold(r2: Array, min_r2: float, name: str) -> None:
    """Refuse a threshold that is a fraction where the map is in percent, or the reverse."""
    best = np.nanmax(r2, initial=-np.inf)
    if best <= 1 <= min_r2:
        raise InputError(
            f"{name} is at most {best:.3g}, so it is a fraction, but --min-r2 is {min_r2:g}. "
            f"Give the threshold as a fraction, such as {min_r2 / 100:g}."
        )
    if 0 < min_r2 < 1 and best > 1.5:
        raise InputError(
            f"{name} reaches {best:.3g}, so it is in percent, but --min-r2 is {min_r2:g}. "
            f"Give the threshold in percent, such as {min_r2 * 100:g}."
        )


def standard_angle(angle: Array, good: Array, convention: str, unit: str, name: str) -> Array:
    """Polar angle in degrees, counterclockwise from the right horizontal meridian."""
    largest = np.nanmax(np.abs(good), initial=0)
    if (largest > 7) != (unit == "deg") or largest > 361:
        guess = "rad" if largest <= 7 else "deg"
        fix = f"Pass --angle-unit {guess}." if largest <= 361 else "Check the file."
        raise InputError(f"{name} reaches {largest:.3g}, so it is no polar angle in {unit}. {fix}")
    zero, sense = ANGLE_CONVENTIONS[convention]
    return zero + sense * (angle if unit == "deg" else np.degrees(angle))


def from_upper_meridian(angle: Array) -> Array:
    """Degrees from the upper vertical meridian, 0 to 180, which is alike in both hemifields."""
    return np.abs((angle + 90) % 360 - 180)


def check_hemifield(angle: Array, name: str) -> None:
    """Warn of the usual sign of a wrong convention: one hemisphere seeing both hemifields."""
    sideways = np.cos(np.radians(angle))
    minority = min(np.mean(sideways > 0.2), np.mean(sideways < -0.2))
    if minority > 0.25:
        message = (
            f"{name} puts over {minority:.0%} of the region in each hemifield, though a hemisphere "
            "sees one. Check --angle-convention."
        )
        warnings.warn(message, CortmagWarning, stacklevel=2)
