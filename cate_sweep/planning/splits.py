"""Loads a sweep's datasets and splits them, each only once."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cate_sweep import data
from cate_sweep.data.corpus import Corpus, Signal
from cate_sweep.errors import InputError, suggest
from cate_sweep.planning.config import Config
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.protocols.protocol import Request
from cate_sweep.protocols.split import Split
from cate_sweep.space import Space, Task


class SplitCache:
    """The splits of each task under each config. Configs that differ only in their method's values share them."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._corpora: dict[tuple, Corpus] = {}
        self._splits: dict[tuple, list[Split]] = {}
        known = [*space.datasets, *data.BUILT_IN]
        for name in space.dataset_names:
            if name not in known:
                raise InputError(f"unknown dataset '{name}'. {suggest(name, known)} Your own go under 'datasets'.")
        allowed = {"name", "target", "classes", *PROTOCOLS[space.protocol].task_keys}
        for task in space.tasks:
            if foreign := task.model_dump(exclude_none=True).keys() - allowed:
                raise InputError(f"a {space.protocol} task takes no '{min(foreign)}'. Remove it, or change 'protocol'.")

    @property
    def simulated(self) -> bool:
        """Whether any dataset that was loaded so far is simulated."""
        return any(corpus.simulated for corpus in self._corpora.values())

    def splits(self, task: Task, config: Config) -> list[Split]:
        """Returns the splits that the config's protocol makes of a task's data."""
        key = task.title, config.protocol, config.method.signal
        if key not in self._splits:
            load = partial(self._corpus, config.method.signal)
            request = Request(task, self._space.subjects, self._space.sessions, load)
            self._splits[key] = list(config.protocol.splits(request))
        return self._splits[key]

    def _corpus(self, signal: Signal, name: str, sessions: Sequence[int] | None) -> Corpus:
        key = signal, name, sessions and tuple(sorted(sessions))
        if key not in self._corpora:
            root: Path | None = self._space.data
            own = self._space.datasets.get(name)
            self._corpora[key] = data.load(name, root=root, own=own, sessions=sessions, signal=signal)
        return self._corpora[key]
