"""Gives all the configs of a sweep the same clips, however they place their windows.

A longer clip can run past the end of a recording, and is then left out. If only some configs lost it, the borders of
their folds would move, and a search would validate one config on a clip that another is tested on.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cate_sweep.data.dataset import RawDataset
from cate_sweep.data.recording import Recording
from cate_sweep.errors import InputError
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.preprocessing.recipe import Recipe, layouts_for
from cate_sweep.preprocessing.windows import Layout

_Spans = dict[int, tuple[float, float]]  # by clip, the seconds between which it reads its recording


class SharedClips:
    """The clips of a dataset that all of a sweep's timings keep.

    A timing is a setting of the parameters in `TIMING`. One that cannot work at all is ignored here, since a grid
    refuses it and a search leaves it out.
    """

    def __init__(
        self, name: str, recordings: Sequence[Recording], keys: RawDataset, timings: Sequence[Preprocessing]
    ) -> None:
        self._spans: dict[Recording, _Spans] = {}
        for timing in timings:
            with suppress(InputError):
                for layout in layouts_for(name, recordings, keys, timing):
                    own = _spans(layout)
                    self._spans[layout.recording] = _in_both(own, self._spans.get(layout.recording, own))

    def narrowed(self, recipe: Recipe) -> Recipe:
        """Returns the recipe with only the shared clips, and raises `InputError` if it lacks one of them."""
        if not self._spans:
            return recipe
        present = {layout.recording: {window.clip for window in layout.windows} for layout in recipe.layouts}
        for recording, shared in self._spans.items():
            if lacking := shared.keys() - present.get(recording, set()):
                raise InputError(
                    f"{recording.name}: these windows lose clip {min(lacking)}, which the sweep's other configs have. "
                    "Narrow the values of 'tmin', 'tmax' and 'window'."
                )
        layouts = []
        for layout in recipe.layouts:
            shared = self._spans[layout.recording]
            if windows := [window for window in layout.windows if window.clip in shared]:
                layouts.append(replace(layout, windows=windows, shared_spans=shared))
        if not layouts:
            raise InputError(f"{recipe.name}: no clip fits all the values of 'tmin', 'tmax' and 'window'. Narrow them.")
        n_own, n_shared = sum(map(len, present.values())), sum(map(len, self._spans.values()))
        if n_own == n_shared:
            return replace(recipe, layouts=layouts)
        note = f"{recipe.name}: every config uses only the {n_shared:,} clips that fit the windows of all configs."
        return replace(recipe, layouts=layouts, notes=[note, *recipe.notes])


def _spans(layout: Layout) -> _Spans:
    if not layout.windows:
        return {}
    clips, firsts = np.unique([window.clip for window in layout.windows], return_index=True)
    start, stop = layout.times()
    spans = zip(np.minimum.reduceat(start, firsts).tolist(), np.maximum.reduceat(stop, firsts).tolist(), strict=True)
    return dict(zip(clips.tolist(), spans, strict=True))


def _in_both(ours: _Spans, theirs: _Spans) -> _Spans:
    """Returns the clips that both have, each with the span that covers both of its spans."""
    return {
        clip: (min(start, theirs[clip][0]), max(stop, theirs[clip][1]))
        for clip, (start, stop) in ours.items()
        if clip in theirs
    }
