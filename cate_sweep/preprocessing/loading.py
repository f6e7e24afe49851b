"""Makes a dataset's corpus. The dataset is read once, and each distinct preprocessing is computed once and cached."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cate_sweep.data import assemble
from cate_sweep.data.array_files import DamagedCache, store_blocks
from cate_sweep.data.cache import code_version, restore_entry, stamp, store_entry
from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.data.dataset import Dataset, RawDataset, ReadRequest
from cate_sweep.data.recording import Recording
from cate_sweep.data.registry import find_dataset
from cate_sweep.data.sessions import Session
from cate_sweep.data.units import check_scales
from cate_sweep.errors import InputError
from cate_sweep.hashing import digest
from cate_sweep.preprocessing.montage import chosen_channels
from cate_sweep.preprocessing.notes import log_notes
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.preprocessing.pipeline import preprocessed
from cate_sweep.preprocessing.recipe import Recipe, recipe_for
from cate_sweep.preprocessing.shared_clips import SharedClips


class CorpusLoader:
    """Reads some sessions of one dataset, and makes a corpus of them for any preprocessing.

    Args:
        name: What the search space calls the dataset.
        dataset: Its entry under `datasets:`, or a built-in dataset with its parameters.
        root: The folder that holds the downloads of built-in datasets.
        sessions: Those to read; by default all.
        timings: The ways in which a sweep places its windows. Every corpus has only the clips that all of them keep.

    Example:
        loader = CorpusLoader("mine", RecordingsTable(recordings="recordings.csv"))
        corpora = [loader.corpus(Preprocessing(lowpass=hertz), "raw") for hertz in (20, 40)]
    """

    def __init__(
        self,
        name: str,
        dataset: Dataset,
        root: Path | None = None,
        sessions: Sequence[Session] | None = None,
        timings: Sequence[Preprocessing] = (),
    ) -> None:
        self._dataset, self._request = dataset, ReadRequest(name, root, sessions)
        self._timings = timings if len(timings) > 1 else ()
        self._corpora: dict[str, Corpus] = {}
        self._read()

    @property
    def holds_features(self) -> bool:
        """Whether the dataset has only features, and no raw EEG."""
        return isinstance(self._parts[0], Corpus)

    @property
    def simulated(self) -> bool:
        return self._parts[0].simulated

    @cached_property
    def folders(self) -> set[Path]:
        """The folders that the dataset's files lie in, or below."""
        given = {value.parent for _, value in self._dataset if isinstance(value, Path)}
        if self._request.root:
            given.add(self._request.root)
        parents = {Path(part.name).parent for part in self._parts}
        return given | {parent for parent in parents if not any(map(parent.is_relative_to, given))}

    def corpus(self, parameters: Preprocessing, signal: Signal) -> Corpus:
        """Returns the corpus for this preprocessing, cached in memory and on disk.

        `reject` removes no rows here: splits ask the corpus which ones it accepts. Raises an InputError if the
        parameters or the signal do not suit the dataset.
        """
        if self.holds_features:
            _check_needs_no_raw_eeg(self._request.name, parameters, signal)
        if parameters.baseline and (advice := self._dataset.instead_of_baseline):
            raise InputError(f"{self._request.name}: comes in clips, with no events for 'baseline'. {advice}")
        if signal == "raw":
            parameters = parameters.model_copy(update={"bands": None})
        key = digest(signal, {name: getattr(parameters, name) for name in parameters.in_use})
        if key not in self._corpora:
            if parameters.reject:
                whole = self.corpus(parameters.model_copy(update={"reject": None}), signal)
                self._corpora[key] = _with_rejection(whole, parameters.reject)
            else:
                self._corpora[key] = self._completed(self._make_or_mend(key, parameters, signal))
        return self._corpora[key]

    def _read(self) -> None:
        """Reads the wanted parts, ordered by subject and session, and otherwise as the dataset gives them.

        A part is a recording or a corpus of features. Raises an InputError if there are none, or if simulated and real
        ones are mixed.
        """
        request = self._request
        parts: list[Any] = [_stored(part, request.name) for part in self._dataset.read(request)]
        if not parts:
            raise InputError(f"{request.name}: holds no recordings. Check its files, or what its read() yields.")
        wanted = request.choose(request.present or [assemble.place_of(part)[1] for part in parts])
        ranks = {session: rank for rank, session in enumerate(request.present)}

        def order(part: assemble.Part) -> tuple:
            subject, session = assemble.place_of(part)
            return assemble.natural_order(subject), ranks[session]

        self._parts = sorted((part for part in parts if assemble.place_of(part)[1] in wanted), key=order)
        assemble.refuse_mixed_simulation(self._parts)
        self._shared_clips: SharedClips | None = None
        self._identity = "" if self.holds_features else digest([part.identity for part in self._parts])

    def _make(self, key: str, parameters: Preprocessing, signal: Signal) -> Corpus:
        """Returns the corpus: joined features, a cached result, or else one that is now computed and cached."""
        name = self._request.name
        if self.holds_features:
            return join_features(name, self._parts, parameters.channels)
        dataset = self._dataset
        keys = dataset if isinstance(dataset, RawDataset) else RawDataset(window=dataset.default_window)
        timings = sorted(timing.model_dump_json() for timing in self._timings)
        entry = digest(name, self._identity, key, list((keys.events or {}).items()), keys.clip, keys.window, timings)
        version = digest(stamp([]), code_version(Path(__file__).parent))
        with suppress(DamagedCache):
            samples, corpus = restore_entry(entry, version)
            return replace(corpus, x=samples.open())
        notes = check_scales(name, self._parts)
        self._shared_clips = self._shared_clips or SharedClips(name, self._parts, keys, self._timings)
        recipe = self._shared_clips.narrowed(recipe_for(name, self._parts, keys, parameters, signal))
        notes += [*recipe.notes, *(note for part in self._parts for note in part.notes)]
        try:
            return _computed_into_cache(recipe, tuple(notes), entry, version)
        except OSError:  # a full or read-only disk costs only time and memory
            return replace(assemble.join(name, list(preprocessed(recipe))), notes=tuple(notes))

    def _make_or_mend(self, key: str, parameters: Preprocessing, signal: Signal) -> Corpus:
        """Makes the corpus, and reads the dataset again if its samples in the cache were removed or damaged."""
        with suppress(DamagedCache):
            return self._make(key, parameters, signal)
        for part in self._parts:
            with suppress(DamagedCache):
                np.asarray(part.x)  # which removes the file if it is damaged, so that it is read again
        self._read()
        return self._make(key, parameters, signal)

    def _completed(self, corpus: Corpus) -> Corpus:
        """Returns the corpus with facts of the whole dataset, such as its unused sessions, and no repeated notes."""
        present, wanted = self._request.present, self._request.sessions
        is_named = any(isinstance(session, str) for session in present)
        return replace(
            corpus,
            session=corpus.session.astype(str) if is_named else corpus.session,
            sessions_split=self._dataset.sessions_split,
            is_rated=self._dataset.is_rated,
            other_sessions=tuple(session for session in present if wanted and session not in wanted),
            notes=tuple(dict.fromkeys(corpus.notes)),
        )


def load(
    dataset: str | Dataset,
    *,
    root: Path | None = None,
    sessions: Sequence[Session] | None = None,
    signal: Signal = "features",
    **parameters: Any,
) -> Corpus:
    """Returns one corpus of a dataset, which is a built-in one's name or a `Dataset`.

    Example:
        load("bci-iv-2a", root=Path("downloads"), sessions=[1], signal="raw", highpass=4)
    """
    name = dataset if isinstance(dataset, str) else "dataset"
    loader = CorpusLoader(name, find_dataset(name)() if isinstance(dataset, str) else dataset, root, sessions)
    log_notes(corpus := loader.corpus(Preprocessing.parse(parameters, name), signal))
    return corpus


def join_features(name: str, parts: Sequence[Corpus], wanted: Sequence[str] | None = None) -> Corpus:
    """Joins parts that are features already, on the bands and the wanted channels that all of them have."""
    notes: list[str] = []
    channels, bands = assemble.shared(parts, "channels", notes), assemble.shared(parts, "bands", notes)
    channels = chosen_channels(name, "channels", wanted, channels) if wanted else channels
    corpus = assemble.join(name, [assemble.narrowed(part, channels, bands) for part in parts])
    return replace(corpus, notes=(*notes, *corpus.notes))


def _stored(part: object, name: str) -> assemble.Part:
    """Returns a recording named and with its samples moved to the cache, or a corpus unchanged.

    Raises an InputError for anything else.
    """
    if isinstance(part, Recording):
        return replace(part, name=part.name or f"{name}, subject {part.subject}, session {part.session}").stored()
    if isinstance(part, Corpus):
        return part
    raise InputError(
        f"{name}: its read() should yield recordings, such as Recording.from_array(...), not {part!r:.60}."
    )


def _check_needs_no_raw_eeg(name: str, parameters: Preprocessing, signal: Signal) -> None:
    """Raises an InputError if the signal or a parameter needs raw EEG, which a dataset of features lacks."""
    if signal == "raw":
        raise InputError(
            f"{name} holds features only, but this method needs raw EEG. "
            "Choose a method that takes features, such as linear, or give recordings."
        )
    if needs_raw := [key for key in parameters.in_use if key != "channels"]:
        raise InputError(
            f"{name} holds features that are already computed, and '{needs_raw[0]}' needs raw EEG. "
            "Remove it, or give recordings."
        )


def _computed_into_cache(recipe: Recipe, notes: tuple[str, ...], entry: str, version: str) -> Corpus:
    """Computes the corpus, and returns it with its rows mapped from the cache.

    Rows are written as they are made, so that a corpus can be larger than memory.
    """
    parts: list[Corpus] = []

    def blocks() -> Iterator[np.ndarray]:
        for part in preprocessed(recipe):
            parts.append(replace(part, x=np.empty((len(part.x), 0, 0), np.float32)))
            yield part.x

    samples = store_blocks(entry, blocks())
    corpus = replace(assemble.join(recipe.name, parts), notes=notes)
    store_entry(entry, version, [samples, corpus])
    return replace(corpus, x=samples.open())


def _with_rejection(corpus: Corpus, microvolts: float) -> Corpus:
    """Returns the corpus with this `reject` threshold, and a note on how many windows exceed it, if any do."""
    corpus, count = replace(corpus, reject=microvolts), len(corpus.x)
    if not (rejected := count - len(corpus.accepted(np.arange(count)))):
        return corpus
    note = f"{corpus.name}: {rejected:,} of {count:,} windows exceed {microvolts:g} µV, and are never trained on."
    return replace(corpus, notes=(note, *corpus.notes))
