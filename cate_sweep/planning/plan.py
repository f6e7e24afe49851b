"""Every trial that a search space asks for. A search adds its trials round by round."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Generator, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import pyarrow as pa

from cate_sweep.engine.pack import ComputeDtype
from cate_sweep.errors import InputError
from cate_sweep.methods.method import Context
from cate_sweep.planning.configs import Config, Configs, label, most_configs
from cate_sweep.planning.costs import Costs
from cate_sweep.planning.search import Candidate, explore
from cate_sweep.planning.splits import SplitCache
from cate_sweep.planning.trials import StageChain, StageRun, Trial, context_of
from cate_sweep.protocols.split import Split
from cate_sweep.space import Space, Task
from cate_sweep.space.studies import Search
from cate_sweep.store.manifest import MEMBERS, Manifest, StoredPlan, StudyManifest, TaskManifest

log = logging.getLogger(__name__)

MAX_TRIALS = 500_000
_EMBEDDED_CONFIGS = 24  # of each task, for its first subject, session and seed

Scores = Mapping[str, float | None]  # trial -> validation accuracy; None if it diverged or could not run


@dataclass
class _Scope:
    """One running search: of a task, or of one tested subject where others' validation data holds that subject."""

    study: str
    search: Search
    task: Task
    subject: str | None
    rounds: Generator[list[Candidate], list[float], Candidate]
    awaited: list[list[Trial]] = field(default_factory=list)  # by candidate


class Plan:
    def __init__(self, space: Space, compute_dtype: ComputeDtype) -> None:
        self.space, self._dtype = space, compute_dtype
        self.configs, self.split_cache, self.costs = Configs(space), SplitCache(space), Costs()
        self.trials: dict[str, Trial] = {}
        self.stage_runs: dict[str, StageRun] = {}
        self.embedded: set[str] = set()  # the trials that keep embeddings
        self._members: dict[tuple[str, str, str], Trial] = {}  # by study, config and trial
        self._chosen: set[tuple[str, str, str]] = set()
        self._labels: dict[str, dict[str, dict[str, Any]]] = {study: {} for study in self.configs.studies}
        self._recipes: dict[tuple[str, Context], StageChain] = {}
        self._embedded_in: Counter[str] = Counter()
        self._scopes: list[_Scope] = []

        self._check_size()
        self._check_published()
        rounds = 1
        for name, study in self.configs.studies.items():
            if isinstance(study, Search):
                self._start(name, study)
                rounds = max(rounds, math.ceil(study.budget / study.per_round))
                continue
            for swept, config in self.configs.grid(name, study):
                for task in space.tasks:
                    self._enlist(name, swept, self._trials(task, config))

        # How trainings run is decided from these, which a resume does not change.
        self.steps: defaultdict[Hashable, int] = defaultdict(int)
        self.stage_counts = Counter(stage_run.stage.name for stage_run in self.stage_runs.values())
        for stage_run in self.stage_runs.values():
            self.steps[stage_run.stage.network, stage_run.shape] += stage_run.steps * rounds

    def advance(self, scores: Scores) -> list[Trial]:
        """Tells each search whose round is over its scores. Returns the trials that are new."""
        before = len(self.trials)
        for scope in list(self._scopes):
            while all(trial.id in scores for trials in scope.awaited for trial in trials):
                means = [fmean([scores[trial.id] or 0 for trial in trials] or [-1]) for trials in scope.awaited]
                try:
                    candidates = scope.rounds.send(means)
                except StopIteration as end:
                    swept, config = self._candidate(scope, end.value)
                    trials = self._trials(scope.task, config, scope.subject)
                    self._chosen.update((scope.study, label(swept), trial.id) for trial in trials)
                    self._scopes.remove(scope)
                    break
                self._await(scope, candidates)
        return list(self.trials.values())[before:] if len(self.trials) > before else []

    @property
    def is_searching(self) -> bool:
        return bool(self._scopes)

    def stored(self) -> StoredPlan:
        base = self.configs.base and self.configs.base.key
        trials = self._members.values()
        columns: list[Iterable[object]] = [
            *zip(*self._members, strict=True),
            (trial.task.title for trial in trials),
            (trial.split.subject for trial in trials),
            (trial.split.session for trial in trials),
            (trial.last.seed for trial in trials),
            (trial.config.key == base for trial in trials),
            (member in self._chosen for member in self._members),
        ]
        return StoredPlan(self._manifest(), pa.table([list(column) for column in columns], schema=MEMBERS))

    def _manifest(self) -> Manifest:
        classes = {trial.task.title: trial.split.classes for trial in self.trials.values()}
        tasks = [
            TaskManifest(name=task.title, source=task.source, target=task.target, classes=list(classes[task.title]))
            for task in self.space.tasks
        ]
        studies = [
            StudyManifest(name=name, sampler=getattr(study, "search", "grid"), configs=self._labels[name])
            for name, study in self.configs.studies.items()
        ]
        published = [figures for figures in self.space.published if figures.study in self._labels]
        about = {"name": self.space.name, "protocol": self.space.protocol, "simulated": self.split_cache.simulated}
        return Manifest.model_validate(about | {"tasks": tasks, "studies": studies, "published": published})

    def _check_published(self) -> None:
        """No error, since --set may have taken the study or task away."""
        published, titles = self.space.published, {task.title for task in self.space.tasks}
        unknown = {figures.study for figures in published} - self._labels.keys()
        unknown |= {task for figures in published for row in figures.scores.values() for task in row} - titles
        if unknown and not self.split_cache.simulated:
            log.info("Published figures are left out for what this sweep lacks: %s.", ", ".join(sorted(unknown)))

    def _check_size(self) -> None:
        size = 0
        for name, study in self.configs.studies.items():
            if isinstance(study, Search):
                self.configs.check_ranges(name, study)
            config = self._sample_config(name)
            splits = sum(len(self.split_cache.splits(task, config)) for task in self.space.tasks)
            size += most_configs(study) * splits * len(self.space.seeds)
        if size > MAX_TRIALS:
            raise InputError(f"this plan has {size:,} trials, and the limit is {MAX_TRIALS:,}. Split it, or search.")

    def _sample_config(self, name: str) -> Config:
        study = self.configs.studies[name]
        if isinstance(study, Search):
            return self.configs.resolve({"method": self.configs.methods_of(study)[0]}, "params")
        return next(self.configs.grid(name, study))[1]

    def _start(self, name: str, search: Search) -> None:
        config = self._sample_config(name)
        for task in self.space.tasks:
            subjects: Iterable[str | None] = [None]
            if config.protocol.pools_subjects:
                subjects = dict.fromkeys(split.subject for split in self.split_cache.splits(task, config))
            for subject in subjects:
                self._scopes.append(scope := _Scope(name, search, task, subject, explore(search)))
                self._await(scope, next(scope.rounds))
                if not any(scope.awaited):
                    raise InputError(f"studies.{name}: none of the first configs can be trained. Narrow its ranges.")

    def _await(self, scope: _Scope, candidates: Sequence[Candidate]) -> None:
        """Ranges can hold values that do not go together. Such a candidate has no trials, and loses."""
        scope.awaited = []
        for candidate in candidates:
            try:
                swept, config = self._candidate(scope, candidate)
                self._probe(scope.task, config)
            except InputError as error:
                log.warning("Left out %s: %s", label(candidate.values), error)
                scope.awaited.append([])
            else:
                scope.awaited.append(self._enlist(scope.study, swept, self._trials(scope.task, config, scope.subject)))

    def _probe(self, task: Task, config: Config) -> None:
        split = self.split_cache.splits(task, config)[0]
        for stage_run in StageChain(config, context_of(split)).trial(task, split, 0, self._dtype, {}).last.chain:
            self.costs.of(stage_run)

    def _candidate(self, scope: _Scope, candidate: Candidate) -> tuple[dict[str, Any], Config]:
        values = candidate.values
        config = self.configs.resolve(values, f"studies.{scope.study}")
        if scope.search.halving:
            values = values | {"epochs": math.ceil(round(config.values["epochs"] * candidate.share, 9))}
            config = self.configs.resolve(values, f"studies.{scope.study}")
        return config.swept(values), config

    def _enlist(self, study: str, swept: dict[str, Any], trials: list[Trial]) -> list[Trial]:
        self._labels[study][name := label(swept)] = swept
        self._members.update({(study, name, trial.id): trial for trial in trials})
        return trials

    def _trials(self, task: Task, config: Config, subject: str | None = None) -> list[Trial]:
        splits = [split for split in self.split_cache.splits(task, config) if subject in (None, split.subject)]
        trials = [self._trial(task, config, split, seed) for split in splits for seed in self.space.seeds]
        if trials[0].id not in self.embedded and self._embedded_in[task.title] < _EMBEDDED_CONFIGS:
            self._embedded_in[task.title] += 1
            self.embedded.add(trials[0].id)
        return trials

    def _trial(self, task: Task, config: Config, split: Split, seed: int) -> Trial:
        key = config.key, context_of(split)
        if key not in self._recipes:
            self._recipes[key] = StageChain(config, key[1])
        trial = self._recipes[key].trial(task, split, seed, self._dtype, self.stage_runs)
        trial = self.trials.setdefault(trial.id, trial)
        if trial.task is not task:
            raise InputError(f"tasks '{trial.task.title}' and '{task.title}' are the same. Remove one.")
        return trial
