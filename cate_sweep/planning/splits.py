"""Loads a sweep's datasets and splits them, each only once."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cate_sweep.data.corpus import Corpus
from cate_sweep.data.registry import built_in
from cate_sweep.data.sessions import Session
from cate_sweep.errors import Mismatch
from cate_sweep.notices import without_numbers
from cate_sweep.planning.chain import StageChain, context_of
from cate_sweep.planning.config import Config
from cate_sweep.preprocessing import CorpusLoader
from cate_sweep.preprocessing.notes import brief_notes, without_folders
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.protocols.request import Request
from cate_sweep.protocols.split import Split
from cate_sweep.space import Space, Task

log = logging.getLogger(__name__)

Loaders = dict[tuple, CorpusLoader]  # plans that share these read each dataset once


class SplitCache:
    """The splits of each task under each config. Configs that differ only in their method's values share them.

    Attributes:
        notes: By the title of each task, sentences on what was left out, repaired or narrowed in its data.
    """

    def __init__(self, space: Space, timings: Sequence[Preprocessing] = (), loaders: Loaders | None = None) -> None:
        self._space, self._timings = space, timings
        self._loaders = {} if loaders is None else loaders
        self._splits: dict[tuple, list[Split]] = {}
        self._reads_source: dict[tuple[str, str], bool] = {}
        self._first_noted: dict[str, str] = {}  # the key of the config that first had a note of this wording
        self.notes: dict[str, list[str]] = {task.title: [] for task in space.tasks}
        for task in space.tasks:
            if foreign := PROTOCOLS[space.protocol].foreign_keys(task):
                keys = " or ".join(map(repr, foreign))
                raise Mismatch(f"a {space.protocol} task takes no {keys}. Remove {'them' if foreign[1:] else 'it'}.")

    @property
    def simulated(self) -> bool:
        """Whether any dataset that was loaded so far is simulated."""
        return any(loader.simulated for loader in self._loaders.values())

    def splits(self, task: Task, config: Config) -> list[Split]:
        """Returns the splits that the config's protocol makes of a task's data.

        They have the task's source only if a stage reads it, since a source narrows the target to the shared channels.
        """
        splits, key = self._split(task, config, uses_source=False), (task.title, config.key)
        if task.source and key not in self._reads_source:
            stages = StageChain(config, replace(context_of(splits[0]), has_source=True)).stages
            self._reads_source[key] = any("source" in (stage.data, stage.companion) for stage in stages)
        return self._split(task, config, uses_source=True) if self._reads_source.get(key) else splits

    def _split(self, task: Task, config: Config, uses_source: bool) -> list[Split]:
        """Returns a task's splits, with or without its source, and makes them only on first use."""
        data_key = config.dataset.model_dump_json(), config.preprocessing.model_dump_json(), config.method.signal
        key = task.title, config.protocol, data_key, uses_source
        if key not in self._splits:
            load, note = partial(self._corpus, task, config), partial(self._note, task, config)
            request = Request(task, self._space.subjects, self._space.sessions, load, uses_source, note)
            self._splits[key] = list(config.protocol.splits(request))
        return self._splits[key]

    def _note(self, task: Task, config: Config, note: str) -> None:
        """Adds a note to a task unless it has it, and logs it unless another config had it, even with other numbers."""
        if note not in self.notes[task.title]:
            is_new = not any(note in notes for notes in self.notes.values())
            if is_new and self._first_noted.setdefault(without_numbers(note), config.key) == config.key:
                log.warning(note)
            self.notes[task.title].append(note)

    def _corpus(self, task: Task, config: Config, name: str, sessions: Sequence[Session] | None) -> Corpus:
        """Returns the named dataset as the config preprocesses it, and adds the corpus's notes to the task's."""
        dataset = self._space.datasets.get(name) or built_in(name, config.dataset)
        key = name, dataset.model_dump_json(), sessions and frozenset(sessions)
        if key not in self._loaders:
            self._loaders[key] = CorpusLoader(name, dataset, self._space.data, sessions, self._timings)
        corpus = self._loaders[key].corpus(config.preprocessing, config.method.signal)
        for note in brief_notes(corpus):
            self._note(task, config, without_folders(note, self._loaders[key].folders))
        return corpus
