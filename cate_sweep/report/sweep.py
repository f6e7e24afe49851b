"""A sweep's plan, joined to the results that it has so far."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from cate_sweep.protocols import PROTOCOLS, Protocol
from cate_sweep.report.pooling import Pool, load_pools
from cate_sweep.report.wording import metric_name
from cate_sweep.space.names import Names
from cate_sweep.space.names import label as label_of
from cate_sweep.space.studies import as_list
from cate_sweep.store import Results
from cate_sweep.store.format import METRICS
from cate_sweep.store.manifest import Manifest, StudyManifest

CHOSEN = "chosen"  # This labels the only row of a search.

_NUMBERS = [*METRICS, "accuracy_best_test_epoch", "validation_accuracy", "validation_score", "majority_share"]
_FACTS = ["status", "method", "simulated", "target_access", "epoch_selection", "validation_metric", "n_channels"]
_FLAGS = ["cut_in_recording", "shuffled_labels"]
_SLOT = ["task", "subject", "session", "fold", "seed"]  # These columns tell the trials of one config apart.
_OF_A_SEARCH = [*_SLOT, "slot", "trial_id", "config", "chosen", "status", "validation_score", "validation_metric"]


@dataclass(frozen=True)
class Study:
    """One grid or search, with its trials.

    Attributes:
        configs: The swept values of each config, by its label.
        trials: A row for each planned trial whose test score may be shown. Its status is null if it has not run, and
            its `slot` is a number that it shares with the other configs' trials on the same test data and seed.
        search: All the trials of a search, without their test scores. It is None for a grid.
        base: The trials that its configs are compared with, which may lie in another study.
        titles: What tables call each of `labels`.
        names: What the search space calls its methods, parameters and values.
        base_is_first: Whether `base` holds its own first config's trials, in place of the config of `params`.
        settings: A search's keys in the search space, such as `budget`, if the folder records them.
    """

    name: str
    configs: dict[str, dict[str, Any]]
    trials: pd.DataFrame
    search: pd.DataFrame | None
    base: pd.DataFrame
    titles: dict[str, str]
    names: Names
    base_is_first: bool = False
    settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def parameters(self) -> list[str]:
        """The names of the swept parameters."""
        return list(dict.fromkeys(name for values in self.configs.values() for name in values))

    @cached_property
    def labels(self) -> list[str]:
        """The configs whose test scores may be shown."""
        return list(self.configs) if self.search is None else [CHOSEN]

    @cached_property
    def base_labels(self) -> list[str]:
        """The configs that are the base config, with which the others are compared."""
        is_base = self.trials.groupby("config", sort=False)["base"].all()
        return list(is_base.index[is_base])

    @cached_property
    def shuffled(self) -> set[str]:
        """The configs that were trained on shuffled labels."""
        return set(self.trials["config"][self.trials["shuffled_labels"]])

    @cached_property
    def heading(self) -> str:
        """The header of a table's column of `short` labels."""
        return (
            self.names.parameter(self.parameters[0]) if len(self.parameters) == 1 and self.search is None else "config"
        )

    @cached_property
    def selection_metric(self) -> str:
        """The name of the validation metric by which a search chose, for use inside a sentence."""
        metrics = (self.trials if self.search is None else self.search)["validation_metric"].dropna().unique()
        return " or ".join(metric_name(metric, capital=False) for metric in metrics) or "accuracy"

    @cached_property
    def n_tried(self) -> int:
        """The most configs that a search has trained for any test set. The rungs of halving count as one config."""
        assert self.search is not None
        has_rungs = self.settings.get("halving") if self.settings else self.parameters != ["epochs"]
        settings = self.titles_without(["epochs"] if has_rungs else [])
        trained = self.search.dropna(subset="status")
        return max(trained["config"].map(settings).groupby(trained["slot"]).nunique(), default=0)

    def values(self, parameter: str) -> list[Any]:
        """Returns the distinct values of a swept parameter, in the plan's order."""
        swept = (values[parameter] for values in self.configs.values() if parameter in values)
        return list({repr(value): value for value in swept}.values())  # a list cannot be a key

    def is_numeric(self, parameter: str) -> bool:
        """Returns whether all the values of a swept parameter are numbers."""
        return all(type(value) in (int, float) for value in self.values(parameter))

    def titles_without(self, parameters: Container[str]) -> dict[str, str]:
        """Returns each config's name without some parameters. Two are equal only if their other values are."""
        others = {
            label: {name: value for name, value in values.items() if name not in parameters}
            for label, values in self.configs.items()
        }
        titles = distinct({label_of(values): self.names.config(values) for values in others.values()})
        return {label: titles[label_of(values)] for label, values in others.items()}

    def short(self, label: str) -> str:
        """Returns a config's name in a table whose header is `heading`, with any role such as "(base)" after it."""
        roles = {"base": self.base_labels if len(self.labels) > 1 else [], "measured chance": self.shuffled}
        own = ", ".join(role for role, labels in roles.items() if label in labels)
        name = self.titles.get(label, label).removeprefix(f"{self.heading}=")
        return f"{name} ({own})" if own else name


@dataclass(frozen=True)
class Control:
    """A config that a grid trained on shuffled labels. Its score estimates chance for the configs that it fits."""

    setting: dict[str, Any]  # These are its swept values, other than `shuffled_labels`.
    trials: pd.DataFrame
    title: str

    def fits(self, values: dict[str, Any]) -> bool:
        """Returns whether a config with these swept values has all of this control's."""
        return all(name in values and values[name] == value for name, value in self.setting.items())


@dataclass(frozen=True)
class Sweep:
    """All that a summary knows of a sweep.

    Attributes:
        controls: The configs that measure chance, from all studies.
        pools: The predictions of each task whose subjects have one label each, and so no metrics of their own.
        method_notes: What methods recorded about their trials, as `Results.notes` gives it.
    """

    manifest: Manifest
    simulated: bool
    studies: list[Study]
    controls: list[Control]
    pools: dict[str, Pool]
    method_notes: pd.DataFrame
    names: Names

    @property
    def tasks(self) -> list[str]:
        return [task.name for task in self.manifest.tasks]

    @property
    def protocol(self) -> type[Protocol]:
        """The protocol's class, which holds the sentences on its design and caveats."""
        return _protocol(self.manifest)

    @classmethod
    def load(cls, results: Results) -> Sweep:
        """Reads a sweep, whether it is finished or not."""
        manifest, members = results.plan.manifest, _members(results)
        names, method = _names(manifest, members)
        titles = {study.name: _titles(study, names, method) for study in manifest.studies}
        base = members[members["base"]].drop_duplicates("trial_id")
        base = base.assign(
            name=[titles[study].get(label, label) for study, label in base[["study", "config"]].to_numpy()]
        )
        studies = []
        for each in manifest.studies:
            trials = members[members["study"] == each.name]
            study = Study(each.name, each.configs, trials, None, base, titles[each.name], names)
            if each.sampler == "grid":
                studies.append(_with_base(study))
            else:
                settings = manifest.space.get("studies", {}).get(each.name, {})
                search = trials[_OF_A_SEARCH]
                studies.append(replace(study, trials=_chosen(trials), search=search, settings=settings))
        simulated = manifest.simulated or bool(members["simulated"].any())
        pools = load_pools(results, [base, *(study.trials for study in studies)])
        return cls(manifest, simulated, studies, _controls(studies), pools, results.notes(), names)


def distinct(titles: dict[str, str]) -> dict[str, str]:
    """Returns the titles of these labels, with the label after any title that several have."""
    counts = Counter(titles.values())
    return {label: title if counts[title] == 1 else f"{title} [{label}]" for label, title in titles.items()}


def search_unit(trials: pd.DataFrame) -> str:
    """Returns the column that tells these trials' separate searches apart: "fold", or else "subject"."""
    return "fold" if trials["fold"].notna().all() else "subject"


def reported_epochs(trials: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """Returns the trials with an `epoch_selection` that is true of their scores.

    A sweep of estimators has none, and that of a fine-tuned model ends in "+calibration".
    """
    # Estimators have no stages. Nor has a sweep of an earlier release, but that has no inputs either.
    if not manifest.stages and any(task.inputs for task in manifest.tasks):
        return trials.drop(columns="epoch_selection", errors="ignore")
    if "calibration_clips" not in trials or not (is_calibrated := trials["calibration_clips"] > 0).any():
        return trials
    selection = trials["epoch_selection"]
    return trials.assign(epoch_selection=selection.mask(is_calibrated, selection + "+calibration"))


def _names(manifest: Manifest, members: pd.DataFrame) -> tuple[Names, str]:
    """Returns the sweep's names, and the method of the configs that do not sweep one."""
    swept = [values["method"] for each in manifest.studies for values in each.configs.values() if "method" in values]
    unswept = [each.name for each in manifest.studies if not any("method" in own for own in each.configs.values())]
    stored = members["method"][members["study"].isin(unswept)].dropna().unique()
    methods = [Path(name).name for name in as_list(manifest.space.get("method", []))] or [*stored, "base"]
    return Names(manifest.space.get("names", {}), [*methods, *swept]), methods[0]


def _titles(study: StudyManifest, names: Names, method: str) -> dict[str, str]:
    """Returns what tables call a study's rows. The one row of a search or of an empty grid takes the study's name."""
    if study.sampler != "grid":
        return {CHOSEN: names.get(study.name) or CHOSEN}
    lone = names.get(study.name) or names.method(method)
    return distinct({label: names.config(values) or lone for label, values in study.configs.items()})


def _protocol(manifest: Manifest) -> type[Protocol]:
    """Returns the class of the sweep's protocol, or the base class if its name is unknown."""
    return PROTOCOLS.get(manifest.protocol, Protocol)


def _members(results: Results) -> pd.DataFrame:
    """Returns the plan's rows, each with its trial's results, if it has any yet."""
    columns = [*_NUMBERS, *_FACTS, *_FLAGS, "calibration_clips", *_protocol(results.plan.manifest).caveats]
    finished = reported_epochs(results.trials(columns), results.plan.manifest).reindex(columns=["trial_id", *columns])
    finished = finished.astype(dict.fromkeys(_NUMBERS, float))
    finished["validation_score"] = finished["validation_score"].fillna(finished["validation_accuracy"])  # for format 1
    finished.loc[finished["status"] != "ok", _NUMBERS] = float("nan")
    members = results.plan.members.to_pandas().merge(finished, how="left", on="trial_id")
    members[_FLAGS] = members[_FLAGS].eq(True)
    members[_SLOT] = members.reindex(columns=_SLOT)
    return members.assign(slot=members.groupby(_SLOT, dropna=False, sort=False).ngroup())


def _with_base(grid: Study) -> Study:
    """Makes a grid's first config its base, if no study holds the config of `params` on the same test data."""
    is_missing = grid.base.empty or ("calibration_clips" in grid.parameters and not grid.base_labels)
    if len(grid.labels) < 2 or not is_missing:
        return grid
    first = min(grid.labels, key=lambda label: bool(grid.configs[label].get("shuffled_labels")))
    trials = grid.trials.assign(base=grid.trials["config"] == first)
    return replace(grid, trials=trials, base=trials[trials["base"]], base_is_first=True)


def _chosen(trials: pd.DataFrame) -> pd.DataFrame:
    """Returns the trials that a search chose, and an empty row for each that it has yet to choose."""
    slots = trials[[*_SLOT, "slot"]].drop_duplicates("slot")
    chosen = trials[trials["chosen"]].drop_duplicates("trial_id").drop(columns=_SLOT)
    rows = slots.merge(chosen, how="left", on="slot")
    return rows.assign(config=CHOSEN, base=False, **{flag: rows[flag].eq(True) for flag in _FLAGS})


def _controls(studies: list[Study]) -> list[Control]:
    """Returns the configs that sweep `shuffled_labels` and have it on, from all studies, once for each setting."""
    controls: dict[str, Control] = {}
    for study in studies:
        titles = study.titles_without(["shuffled_labels"])
        for label, values in study.configs.items():
            setting = {name: value for name, value in values.items() if name != "shuffled_labels"}
            if label in study.shuffled and "shuffled_labels" in values:
                title = f"shuffled labels, {titles[label]}" if setting else "shuffled labels"
                controls.setdefault(title, Control(setting, study.trials[study.trials["config"] == label], title))
    return list(controls.values())
