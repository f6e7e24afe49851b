"""A sweep's plan joined to the results that it has so far."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from cate_sweep.store import Results
from cate_sweep.store.format import METRICS
from cate_sweep.store.manifest import Manifest

CHOSEN = "chosen"  # a search's only row

_NUMBERS = [*METRICS, "accuracy_best_test_epoch", "validation_accuracy", "majority_share", "noise_cap_bound"]
_FACTS = ["status", "simulated", "target_access", "cut_in_recording", "epoch_selection", "variant", "clip_crop"]
_SLOT = ["task", "subject", "session", "seed"]


@dataclass(frozen=True)
class Study:
    name: str
    configs: dict[str, dict[str, Any]]  # label -> the swept values
    trials: pd.DataFrame  # a row per planned trial whose test score may be shown; a null status if it has not run
    search: pd.DataFrame | None  # all the trials of a search, without their test scores

    @cached_property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys(name for values in self.configs.values() for name in values))

    @cached_property
    def labels(self) -> list[str]:
        """The configs whose test scores may be shown."""
        return list(self.configs) if self.search is None else [CHOSEN]

    @cached_property
    def base_labels(self) -> list[str]:
        is_base = self.trials.groupby("config", sort=False)["base"].all()
        return list(is_base.index[is_base])

    @cached_property
    def heading(self) -> str:
        """What stands above the `short` labels."""
        return self.parameters[0] if len(self.parameters) == 1 and self.search is None else "config"

    def values(self, parameter: str) -> list[Any]:
        """The distinct values of a swept parameter, in the plan's order."""
        swept = (values[parameter] for values in self.configs.values() if parameter in values)
        return list({repr(value): value for value in swept}.values())  # a list cannot be a key

    def is_numeric(self, parameter: str) -> bool:
        return all(type(value) in (int, float) for value in self.values(parameter))

    def setting(self, label: str, without: Container[str]) -> str:
        """A config's values, less those of some parameters."""
        return ", ".join(f"{name}={value}" for name, value in self.configs[label].items() if name not in without)

    def short(self, label: str) -> str:
        return label.removeprefix(f"{self.heading}=") + (" (base)" if label in self.base_labels else "")


@dataclass(frozen=True)
class Sweep:
    manifest: Manifest
    simulated: bool
    studies: list[Study]
    base: pd.DataFrame  # the `params` config's trials, in whichever study they lie

    @property
    def tasks(self) -> list[str]:
        return [task.name for task in self.manifest.tasks]

    @classmethod
    def load(cls, results: Results) -> "Sweep":
        manifest = results.plan.manifest
        finished = results.trials([*_NUMBERS, *_FACTS]).reindex(columns=["trial_id", *_NUMBERS, *_FACTS])
        finished = finished.astype(dict.fromkeys(_NUMBERS, float))
        finished.loc[finished["status"] != "ok", _NUMBERS] = float("nan")
        members = results.plan.members.to_pandas().merge(finished, how="left", on="trial_id")
        studies = []
        for study in manifest.studies:
            trials = members[members["study"] == study.name]
            if study.sampler == "grid":
                studies.append(Study(study.name, study.configs, trials, None))
            else:
                search = trials[[*_SLOT, "trial_id", "config", "chosen", "status", "validation_accuracy"]]
                studies.append(Study(study.name, study.configs, _chosen(trials), search))
        simulated = manifest.simulated or bool(finished["simulated"].any())
        return cls(manifest, simulated, studies, members[members["base"]].drop_duplicates("trial_id"))


def _chosen(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials that a search chose, and an empty row for each that it has yet to choose."""
    slots = trials[_SLOT].drop_duplicates()
    chosen = trials[trials["chosen"]].drop_duplicates("trial_id")
    return slots.merge(chosen, how="left", on=_SLOT).assign(config=CHOSEN, base=False)
