"""Makes the trials of a config, so that equal trials and equal stage runs exist only once."""

from collections import Counter
from collections.abc import Hashable, Sequence

from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.errors import InputError
from cate_sweep.methods.method import Context
from cate_sweep.planning.chain import StageChain, context_of
from cate_sweep.planning.config import Config
from cate_sweep.planning.costs import Costs
from cate_sweep.planning.pretrained import PretrainedWeights
from cate_sweep.planning.splits import Loaders, SplitCache
from cate_sweep.planning.trials import StageRun, Trial
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.protocols.split import Split
from cate_sweep.space import Space, Task

_EMBEDDED_CONFIGS = 24  # In each task, the first trial of up to this many configs keeps its embeddings.


class TrialBuilder:
    """Makes one trial for each split and seed of a config, and remembers all that it has made.

    `timings` are the ways in which the sweep's configs place their windows. Only clips that fit all of them are used.

    Attributes:
        trials: Every trial so far, by id, in the order in which they were added.
        stage_runs: The stage runs of those trials, by id.
        embedded: The ids of the trials that store embeddings for the report.
    """

    def __init__(
        self,
        space: Space,
        compute_dtype: ComputeDtype,
        timings: Sequence[Preprocessing] = (),
        loaders: Loaders | None = None,
    ) -> None:
        self._seeds, self._dtype = space.seeds, compute_dtype
        self.split_cache, self.costs = SplitCache(space, timings, loaders), Costs()
        self.trials: dict[str, Trial] = {}
        self.stage_runs: dict[str, StageRun] = {}
        self.embedded: set[str] = set()
        self._n_embedded: Counter[str] = Counter()  # by task
        self._pretrained = PretrainedWeights()
        self._chains: dict[tuple[str, Context], StageChain] = {}

    def add(self, task: Task, config: Config, scope: Hashable = None) -> list[Trial]:
        """Adds and returns a config's trials on a task, for the splits of one search scope or, by default, for all."""
        splits = self.split_cache.splits(task, config)
        if scope is not None:
            splits = [split for split in splits if config.protocol.search_scope(split) == scope]
        trials = [self._add_trial(task, config, split, seed) for split in splits for seed in self._seeds]
        if trials and trials[0].id not in self.embedded and self._n_embedded[task.title] < _EMBEDDED_CONFIGS:
            self._n_embedded[task.title] += 1
            self.embedded.add(trials[0].id)
        return trials

    def check_models(self, task: Task, config: Config) -> None:
        """Raises `InputError` unless each of a config's models can take a training step. It adds no trial."""
        split = self.split_cache.splits(task, config)[0]
        for stage_run in self._chain(config, split).trial(task, split, 0, self._dtype, {}).last.chain:
            self.costs.of(stage_run)

    def _add_trial(self, task: Task, config: Config, split: Split, seed: int) -> Trial:
        """Adds and returns one trial, or returns its existing equal. Raises `InputError` if another task has it."""
        trial = self._chain(config, split).trial(task, split, seed, self._dtype, self.stage_runs)
        trial = self.trials.setdefault(trial.id, trial)
        if trial.task is not task:
            raise InputError(f"tasks '{trial.task.title}' and '{task.title}' are the same. Remove one.")
        return trial

    def _chain(self, config: Config, split: Split) -> StageChain:
        """Returns the config's stages, built once for each `Context`: whether a split has a source and domains."""
        context = context_of(split)
        if (config.key, context) not in self._chains:
            self._chains[config.key, context] = StageChain(config, context, self._pretrained)
        return self._chains[config.key, context]
