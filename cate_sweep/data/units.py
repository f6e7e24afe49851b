"""Units of EEG, and the check that a dataset's recordings are on one scale. No unit is guessed from magnitudes."""

import re
from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator

from cate_sweep.errors import InputError

if TYPE_CHECKING:
    from cate_sweep.data.recording import Recording

MICROVOLTS = {"V": 1e6, "mV": 1e3, "uV": 1.0, "nV": 1e-3}  # Each unit is this many microvolts.
MAX_RATIO = 100  # Two recordings whose amplitudes differ by this factor are taken to be in different units.
_PLAUSIBLE = (0.1, 2000)  # A plausible standard deviation lies in this range, in µV. Scalp EEG has 5 to 100.
_SPELLINGS = {"V": "v|volts?", "mV": "mv|millivolts?", "uV": "(?:u|µ|μ|\x83ê)v|microvolts?", "nV": "nv|nanovolts?"}


def unit_named(text: str) -> str | None:
    """Returns the key in `MICROVOLTS` that a header's or a user's text means, or None if it is no voltage."""
    return next((unit for unit, forms in _SPELLINGS.items() if re.fullmatch(forms, text.strip().lower())), None)


def parse_unit(value: Any) -> str:
    """Returns the unit that a user has stated. Raises ValueError if it is no voltage."""
    if unit := unit_named(str(value)):
        return unit
    raise ValueError(f"should be one of {', '.join(MICROVOLTS)}, not {value!r}")


Unit = Annotated[str, BeforeValidator(parse_unit)]


def check_scales(name: str, recordings: Sequence[Recording]) -> list[str]:
    """Raises an InputError if recordings' amplitudes differ a hundredfold, unless their units are stated.

    A model would tell such files apart by their scale alone. Returns notes on such a difference in stated units, and on
    a typical amplitude that is implausible for scalp EEG.
    """
    measured = sorted((each for each in recordings if each.amplitude), key=lambda each: each.amplitude)
    if not measured:
        return []
    notes, smallest, largest = [], measured[0], measured[-1]
    if largest.amplitude >= MAX_RATIO * smallest.amplitude:
        finding = (
            f"{largest.name} is {largest.amplitude / smallest.amplitude:,.0f} times as large as {smallest.name} "
            f"({largest.amplitude:.3g} against {smallest.amplitude:.3g} µV)"
        )
        if not all(each.units_stated for each in measured):
            unstated = [each for each in measured if not each.units_stated]
            if any(_is_far(each.amplitude, other.amplitude) for each in unstated for other in (smallest, largest)):
                raise InputError(
                    f"{finding}, so their units must differ. State each file's unit ({', '.join(MICROVOLTS)}) in a "
                    "'units' column of the recordings table, or leave the odd files out."
                )
        notes.append(f"{finding} in the stated units. A model can tell them apart by that alone.")
    typical = median(each.amplitude for each in measured)
    if not _PLAUSIBLE[0] <= typical <= _PLAUSIBLE[1]:
        notes.append(
            f"{name}: an amplitude of {typical:,.3g} µV is not that of scalp EEG, so its unit may be wrong. "
            "If the dataset is your own, state its true unit with 'units'. The unit changes scores only if you use "
            "'reject', or set 'scaling: none' for a method other than the classical baselines."
        )
    return notes


def _is_far(one: float, other: float) -> bool:
    """Returns whether two amplitudes differ by a factor of `MAX_RATIO` or more."""
    return max(one, other) >= MAX_RATIO * min(one, other)
