"""Records which trials belong to which study, in the form that the store keeps as `plan.parquet`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from cate_sweep.planning.config import Config
from cate_sweep.planning.configs import Configs
from cate_sweep.planning.facts import inputs_of, stages_of
from cate_sweep.planning.identity import ENGINE_REVISION
from cate_sweep.planning.trials import Trial
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.space import Space
from cate_sweep.space.names import label
from cate_sweep.space.studies import Search
from cate_sweep.store.format import table_of
from cate_sweep.store.manifest import MEMBERS, Manifest, StoredPlan, StudyManifest, TaskManifest

_Key = tuple[str, str, str]  # a study's name, a config's label and a trial's id


class Membership:
    """The trials of each config of each study. A trial that two studies share is a member of both."""

    def __init__(self, space: Space, configs: Configs, timings: Sequence[Preprocessing]) -> None:
        self._space, self._configs, self._timings = space, configs, timings
        self._swept: dict[str, dict[str, dict[str, Any]]] = {study: {} for study in configs.studies}  # then by label
        self._members: dict[_Key, Trial] = {}
        self._apart: set[str] = set()  # the studies with a search for each fold or subject
        self._chosen: set[_Key] = set()
        self._choices: dict[str, dict[str, dict[str, Any]]] = {study: {} for study in configs.studies}  # then by label

    def add(self, study: str, swept: dict[str, Any], trials: Iterable[Trial]) -> None:
        """Enters trials under a study, as those of the config with these swept values."""
        name = label(swept)
        self._swept[study][name] = swept
        self._members.update({(study, name, trial.id): trial for trial in trials})

    def choose(self, study: str, swept: dict[str, Any], config: Config, trials: Iterable[Trial], apart: bool) -> None:
        """Marks trials as those of a finished search's choice. `apart` says that it served one fold or subject."""
        if apart:
            self._apart.add(study)
        self._choices[study][label(swept)] = self._configs.alone(swept, config)
        self._chosen.update((study, label(swept), trial.id) for trial in trials)

    def stored(self, simulated: bool, notes: Mapping[str, list[str]]) -> StoredPlan:
        """Returns all that a summary needs to know beside the results. `notes` are those of each task."""
        base_key = self._configs.base and self._configs.base.key
        rows = [
            {
                "study": study,
                "config": config,
                "trial_id": trial_id,
                **trial.coordinates,
                "base": trial.config.key == base_key,
                "chosen": (study, config, trial_id) in self._chosen,
            }
            for (study, config, trial_id), trial in self._members.items()
        ]
        members = table_of(MEMBERS, {name: [row[name] for row in rows] for name in MEMBERS.names})
        return StoredPlan(self._manifest(simulated, notes), members, self._parameters())

    def _parameters(self) -> pa.Table:
        """Returns the value of every parameter for each member, in the order of the members."""
        places: dict[Config, int] = {}
        order = [places.setdefault(trial.config, len(places)) for trial in self._members.values()]
        names = dict.fromkeys(name for config in places for name in config.columns)
        columns = {name: [config.columns.get(name) for config in places] for name in names}
        return table_of(pa.schema([]), columns).take(order)

    def _manifest(self, simulated: bool, notes: Mapping[str, list[str]]) -> Manifest:
        """Returns the facts about the sweep as a whole: its tasks, its studies and their published scores."""
        space = self._space
        classes = {trial.task.title: trial.split.classes for trial in self._members.values()}
        grids = {name for name, study in self._configs.studies.items() if not isinstance(study, Search)}
        reported = [trial for key, trial in self._members.items() if key[0] in grids or key in self._chosen]
        tasks = [
            TaskManifest(
                name=task.title,
                source=task.source,
                target=task.target,
                classes=list(classes[task.title]),
                notes=notes[task.title],
                inputs=inputs_of(trial for trial in reported if trial.task is task),
            )
            for task in space.tasks
        ]
        studies = [
            StudyManifest(
                name=name,
                sampler=getattr(study, "search", "grid"),
                configs=self._swept[name],
                chosen=self._choices[name],
                chose_apart=name in self._apart,
            )
            for name, study in self._configs.studies.items()
        ]
        return Manifest(
            name=space.name,
            engine_revision=ENGINE_REVISION,
            protocol=space.protocol,
            simulated=simulated,
            tasks=tasks,
            studies=studies,
            timings=[timing.model_dump(exclude_none=True) for timing in self._timings],
            published=[table for table in space.published if table.study in self._swept],
            space={key: value for key, value in space.document().items() if key != "published"},
            stages=stages_of(reported),
        )
