"""Works out which columns of a table are features, and how they form a grid of channels and bands."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from cate_sweep.data.channels import canonical, is_electrode, is_sensor, is_standard
from cate_sweep.data.corpus import BANDS
from cate_sweep.errors import InputError

PLAIN_BAND = "value"  # each plain feature column is a channel with this one band
_AT_LAST_UNDERSCORE = re.compile(r"([^_].*?)\s*_\s*([^_]+)")  # EEG_Fp1_alpha
_AT_FIRST_UNDERSCORE = re.compile(r"([^_]+?)\s*_\s*(.+)")  # Fp1_low_beta
_BEFORE_A_BAND = re.compile(rf"(.+?)[\s._-]+({'|'.join(BANDS)})")  # Fp1 alpha, or R's Fp1.alpha
# Such a column counts the rows, and so gives the label away in a table that is sorted by it.
_BOOKKEEPING = re.compile(r"unnamed: \d+|__index_level_\d+__|(?:.*[\s_])?(?:index|idx|id|row|time|timestamp|onset)")

_Cells = dict[int, tuple[str, str]]  # the channel and band of each column, by its position


class FeatureColumns(NamedTuple):
    """A table's features."""

    channels: tuple[str, ...]
    bands: tuple[str, ...]
    positions: list[int]  # These are the columns' indices, channel by channel.
    notes: list[str]


def feature_columns(path: Path, header: list[str], other: Collection[str]) -> FeatureColumns:
    """Finds the features among the columns that are not named in `other`.

    Where columns are named <channel>_<band>, those are the features. Otherwise every column is one, except row counters
    and times. Raises an InputError if there are none, or if they do not form a full grid.
    """
    names = {at: name for at, name in enumerate(header) if name and name not in other}
    splits = [_split(names, pattern) for pattern in (_AT_LAST_UNDERSCORE, _AT_FIRST_UNDERSCORE, _BEFORE_A_BAND)]
    cells = max(splits, key=lambda cells: sum(is_standard(channel) for channel, _ in cells.values()))
    if cells and {channel.lower() for channel, _ in cells.values()} <= set(BANDS):
        raise InputError(f"{path}: its columns are named <band>_<channel>. Name them as in Fp1_alpha.")
    notes = []
    if cells := _of_channels(cells, len(names)):
        reason = "are not named <channel>_<band> after an EEG channel"
        if unknown := [name for name in _channels(cells) if not is_electrode(name)]:
            notes.append(f"{path}: takes {_some(unknown)} for channels. List the columns of any other under 'ignore'.")
    else:
        reason = "only count the rows"
        cells = {at: (name.upper(), PLAIN_BAND) for at, name in names.items() if not _BOOKKEEPING.fullmatch(name)}
        if not cells:
            raise InputError(f"{path}: has no columns of features, such as Fp1_alpha. Add them.")
        listed = _some([names[at] for at in cells])
        notes.append(f"{path}: takes the columns {listed} as features. List any that is none under 'ignore'.")
    if unused := [name for at, name in names.items() if at not in cells]:
        notes.append(f"{path}: left out the columns {_some(unused)}, which {reason}.")
    return FeatureColumns(*_grid(path, names, cells), notes)


def _split(names: dict[int, str], pattern: re.Pattern) -> _Cells:
    """Returns the canonical channel and the band of each column whose name matches the pattern, by position."""
    matches = {at: pattern.fullmatch(name) for at, name in names.items()}
    return {at: (canonical(match[1]), match[2]) for at, match in matches.items() if match}


def _channels(cells: _Cells) -> list[str]:
    """Returns the distinct channels of these cells, in order."""
    return list(dict.fromkeys(channel for channel, _ in cells.values()))


def _of_channels(cells: _Cells, columns: int) -> _Cells:
    """Returns the cells that are features of EEG channels, unlike age_years or rating_mean, or {} for a plain table."""

    def is_of_eeg(channel: str, band: str) -> bool:
        return is_electrode(channel) or (band in BANDS and not is_sensor(channel))

    if channels := {channel for channel, band in cells.values() if is_of_eeg(channel, band)}:
        return {at: cell for at, cell in cells.items() if cell[0] in channels}
    # No name is familiar. They still form a grid if they share their channels and bands, as left_mean and right_sd do.
    counts = Counter(part for cell in cells.values() for part in enumerate(cell))
    cells = {at: cell for at, cell in cells.items() if any(counts[part] > 1 for part in enumerate(cell))}
    is_whole = len(cells) == len(_channels(cells)) * len({band for _, band in cells.values()})
    return cells if is_whole and len(cells) > columns / 2 else {}


def _grid(path: Path, names: dict[int, str], cells: _Cells) -> tuple[tuple[str, ...], tuple[str, ...], list[int]]:
    """Returns the channels, the bands, and the position of each feature's column, channel by channel.

    Raises an InputError if two columns mean the same, or if a channel lacks a band.
    """
    positions: dict[tuple[str, str], int] = {}
    for at, cell in cells.items():
        if (first := positions.setdefault(cell, at)) != at:
            raise InputError(f"{path}: the columns '{names[first]}' and '{names[at]}' mean the same. Drop one.")
    channels, bands = (tuple(dict.fromkeys(parts)) for parts in zip(*positions, strict=True))
    if len(positions) < len(channels) * len(bands):
        counts = Counter(part for cell in positions for part in enumerate(cell))
        odd = min(positions, key=lambda cell: sum(counts[part] for part in enumerate(cell)))
        lacking = next(
            f"{channel}_{band}" for channel in channels for band in bands if (channel, band) not in positions
        )
        raise InputError(
            f"{path}: every channel needs the same bands, but there is no '{lacking}'. Add it, or check "
            f"'{names[positions[odd]]}', and list it under 'ignore' if it is no feature."
        )
    # Wavelets run across the bands, so the known ones go by frequency however the columns are sorted.
    if set(bands) <= set(BANDS):
        bands = tuple(band for band in BANDS if band in bands)
    return channels, bands, [positions[channel, band] for channel in channels for band in bands]


def _some(names: list[str]) -> str:
    """Returns the names joined by commas, with the middle of a list of over 30 left out."""
    return ", ".join(names) if len(names) <= 30 else f"{', '.join(names[:20])}, ..., {', '.join(names[-10:])}"
