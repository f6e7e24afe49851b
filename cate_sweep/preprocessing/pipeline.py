"""Carries out a recipe: filters each recording, cuts its windows, aligns them, and takes their features."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np

from cate_sweep.data.assemble import place_of, refuse_non_finite
from cate_sweep.data.corpus import Corpus
from cate_sweep.data.threads import in_threads
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.alignment import aligned
from cate_sweep.preprocessing.features import differential_entropy
from cate_sweep.preprocessing.filters import filtered
from cate_sweep.preprocessing.recipe import Recipe
from cate_sweep.preprocessing.windows import Layout


def preprocessed(recipe: Recipe) -> Iterator[Corpus]:
    """Yields the rows of each recording in order. Only a few recordings are in memory at a time."""
    parameters = recipe.parameters
    if parameters.aligns:
        groups = [list(own) for _, own in groupby(recipe.layouts, lambda layout: place_of(layout.recording))]
    else:
        groups = [[layout] for layout in recipe.layouts]
    with ExitStack() as stack:
        if parameters.filters or parameters.resample or any(recipe.montage.bad.values()):
            import mne

            stack.enter_context(mne.use_log_level("error"))  # once for all threads, since the level is global
        largest = max(sum(4 * math.prod(layout.recording.x.shape) for layout in group) for group in groups)
        for parts in in_threads(partial(_process, recipe), groups, largest):
            yield from parts


def _process(recipe: Recipe, layouts: Sequence[Layout]) -> list[Corpus]:
    """Returns a corpus for each recording: its windows, aligned together and turned into DE if the recipe says so."""
    parameters = recipe.parameters
    parts = [_raw_windows(recipe, layout) for layout in layouts]
    if parameters.aligns:
        whitened = aligned([part.x for part in parts], len(parameters.filter_bank or [None]))
        parts = [replace(part, x=x) for part, x in zip(parts, whitened, strict=True)]
    if not parameters.bands:
        return parts
    features = []
    for part, layout in zip(parts, layouts, strict=True):
        amplitude = 1.0 if parameters.aligns else layout.recording.amplitude
        x = differential_entropy(part.x, layout.rate, parameters.bands, amplitude).astype(np.float32)
        features.append(replace(part, x=x, bands=tuple(parameters.bands), rate=None))
    return features


def _raw_windows(recipe: Recipe, layout: Layout) -> Corpus:
    """Returns one recording's filtered and baseline-corrected windows. Raises an InputError for NaN or infinity."""
    recording, count = layout.recording, len(layout.windows)
    segments = _segments(recipe, layout)
    x = np.empty((count, len(recipe.channels), layout.size), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity are reported below
        for row, window in zip(x, layout.windows, strict=True):
            samples = segments[window.segment][:, window.start : window.start + layout.size]
            if window.baseline_stop > window.baseline_start:
                baseline = segments[window.segment][:, window.baseline_start : window.baseline_stop]
                samples = samples - baseline.mean(axis=1, keepdims=True, dtype=np.float64)
            row[:] = samples
        peak_to_peak = np.ptp(x, axis=2).max(axis=1)
    _, _, clip, position, label, _, _ = map(np.array, zip(*layout.windows, strict=True))
    if not np.isfinite(peak_to_peak).all():
        refuse_non_finite(recording.name, x, clip, recipe.channels)
    start, stop = layout.times()
    return Corpus(
        recording.name,
        x,
        np.full(count, recording.subject),
        np.full(count, recording.session),
        clip,
        position,
        label,
        recipe.channels,
        bands=(),
        rate=layout.rate,
        window_seconds=recipe.parameters.window,
        simulated=recording.simulated,
        landmarks=(recording.landmarks,),
        origin=recipe.origin,
        has_baseline=recipe.parameters.baseline is not None,
        is_aligned=recipe.parameters.aligns,
        start=start,
        stop=stop,
        peak_to_peak=peak_to_peak,
    )


def _segments(recipe: Recipe, layout: Layout) -> dict[int, np.ndarray]:
    """Returns the (channels, times) of each segment that has a window, re-referenced, filtered and resampled.

    The keys are the segments' indices. Raises an InputError if a segment to be filtered holds NaN or infinity.
    """
    recording, parameters = layout.recording, recipe.parameters
    x = recipe.montage.apply(recording)
    used = {window.segment: recording.segments[window.segment] for window in layout.windows}
    segments = {index: x[:, segment.start : segment.stop] for index, segment in used.items()}
    if not parameters.filters and layout.rate == recording.sfreq:
        return segments
    by_length: dict[int, list[int]] = {}
    for index, samples in segments.items():
        by_length.setdefault(samples.shape[1], []).append(index)
    for indices in by_length.values():  # so that thousands of epochs are filtered in one call
        stack = np.stack([segments[index] for index in indices]) if len(indices) > 1 else segments[indices[0]][None]
        if not np.isfinite(stack).all():
            channel = recipe.montage.channels[np.argwhere(~np.isfinite(stack))[0, 1]]
            raise InputError(
                f"{recording.name}: has NaN or infinite values on channel {channel}, which a filter would spread. "
                "Mark the channel bad, or the stretch as BAD_ACQ_SKIP, or leave the file out."
            )
        segments |= zip(indices, filtered(stack, recording.sfreq, parameters), strict=True)
    return segments
