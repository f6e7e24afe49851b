"""Every trial that a search space asks for."""

import logging
import math
from collections.abc import Iterator
from itertools import islice

from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.errors import InputError, Mismatch
from cate_sweep.planning.advice import ways_on
from cate_sweep.planning.builder import TrialBuilder
from cate_sweep.planning.chain import StageChain, context_of
from cate_sweep.planning.config import find_protocol
from cate_sweep.planning.configs import Configs, most_configs
from cate_sweep.planning.membership import Membership
from cate_sweep.planning.search_run import Scores, SearchRun
from cate_sweep.planning.splits import Loaders
from cate_sweep.planning.timings import timings_of
from cate_sweep.planning.trials import Trial
from cate_sweep.planning.workload import Workload
from cate_sweep.space import Space
from cate_sweep.space.studies import Search
from cate_sweep.store.manifest import StoredPlan

log = logging.getLogger(__name__)

MAX_TRIALS = 500_000


class Plan:
    """The trials of a search space. Those of grids are known at once; a search adds its own as scores come in.

    Creating a plan reads the data and checks the space, and raises `InputError` for any mistake.

    Attributes:
        space: The search space, with the protocol's default sessions filled in.
        trials: The trials so far, by id.
        stage_runs: The stage runs of those trials, by id. Trials share a stage run wherever they can.
        embedded: The ids of the trials that store embeddings.
        costs: Estimates of each stage run's time and memory.
        workload: The summary of the work that the packer needs.

    Example:
        plan = Plan(load_space("space.yaml"), "float32")
        waiting = list(plan.trials.values())
        while waiting:
            waiting = plan.advance({trial.id: train_and_validate(trial) for trial in waiting})
    """

    def __init__(self, space: Space, compute_dtype: ComputeDtype) -> None:
        loaders: Loaders = {}
        try:
            self._build(space, compute_dtype, loaders)
        except Mismatch as error:
            advice = ways_on(space, error, lambda other: self._build(other, compute_dtype, loaders))
            raise InputError(f"{error}{advice}") from None

    def _build(self, space: Space, compute_dtype: ComputeDtype, loaders: Loaders) -> None:
        """Makes this the plan of a space, whatever it held before."""
        self.space = space = space.with_default_sessions(find_protocol(space.protocol).default_sessions)
        self.configs = Configs(space)
        timings = timings_of(self.configs)
        self._builder = builder = TrialBuilder(space, compute_dtype, timings, loaders)
        self.trials, self.stage_runs, self.embedded = builder.trials, builder.stage_runs, builder.embedded
        self.costs = builder.costs
        self._members = Membership(space, self.configs, timings)
        self._scores: dict[str, float | None] = {}
        self.scores_by_clip: dict[str, float | None] = {}  # of the trials that `advance` is told of, set before it
        self._searches: list[SearchRun] = []

        self._check_size()
        self._log_unused_published()
        rounds = 1
        for name, study in self.configs.studies.items():
            if isinstance(study, Search):
                self._searches += self._start_searches(name, study)
                rounds = max(rounds, math.ceil(study.budget / study.per_round))
            else:
                for swept, config in self.configs.grid(name, study):
                    for task in space.tasks:
                        self._members.add(name, swept, builder.add(task, config))
        self.workload = Workload.of(self.stage_runs.values(), rounds, space.compile)

    @property
    def is_searching(self) -> bool:
        """Whether a search may still add trials."""
        return bool(self._searches)

    @property
    def simulated(self) -> bool:
        """Whether any of the data is simulated."""
        return self._builder.split_cache.simulated

    def advance(self, scores: Scores) -> list[Trial]:
        """Takes the validation scores of trials that have ended, and returns the new trials that searches now need.

        The plan keeps the scores of earlier calls, and never returns a trial whose score it has.
        """
        self._scores.update(scores)
        n_before = len(self.trials)
        for search in self._searches:
            search.advance(self._scores, self.scores_by_clip)
        self._searches = [search for search in self._searches if not search.is_over]
        newest_first = list(islice(reversed(self.trials.values()), len(self.trials) - n_before))
        return [trial for trial in reversed(newest_first) if trial.id not in self._scores]

    def stored(self) -> StoredPlan:
        """Returns the plan as the store keeps it."""
        return self._members.stored(self.simulated, self._builder.split_cache.notes)

    def _start_searches(self, study: str, search: Search) -> Iterator[SearchRun]:
        """Yields a study's searches: one for each task and search scope, with its first trials already planned.

        Raises `InputError` if a search could see test data, or if none of its first configs can be trained.
        """
        config = self.configs.example(study)
        for task in self.space.tasks:
            splits = self._builder.split_cache.splits(task, config)
            if "method" not in search.ranges:
                StageChain(config, context_of(splits[0]))  # what the method lacks is no fault of the ranges
            if self.configs.sweeps_windowing(search) and any(each.cuts_a_clip for each in splits):
                raise InputError(
                    f"studies.{study}: other windows would move the place at which a class's only clip is cut, so the "
                    "search could see test data. Sweep 'tmin', 'tmax' and 'window' in a grid."
                )
            for scope in dict.fromkeys(map(config.protocol.search_scope, splits)):
                yield SearchRun(study, task, scope, self.configs, self._builder, self._members)

    def _check_size(self) -> None:
        """Raises `InputError` if the studies could come to more than `MAX_TRIALS` trials."""
        size = 0
        for name, study in self.configs.studies.items():
            config = self.configs.example(name)
            n_splits = sum(len(self._builder.split_cache.splits(task, config)) for task in self.space.tasks)
            size += most_configs(study) * n_splits * len(self.space.seeds)
        if size > MAX_TRIALS:
            raise InputError(f"this plan has {size:,} trials, and the limit is {MAX_TRIALS:,}. Split it, or search.")

    def _log_unused_published(self) -> None:
        """Names the studies and tasks that have published scores but are not in the sweep, as after `--set`."""
        published, titles = self.space.published, {task.title for task in self.space.tasks}
        unknown = {table.study for table in published} - self.configs.studies.keys()
        unknown |= {task for table in published for row in table.scores.values() for task in row} - titles
        if unknown and not self.simulated:
            log.info("Published figures are left out for what this sweep lacks: %s.", ", ".join(sorted(unknown)))
