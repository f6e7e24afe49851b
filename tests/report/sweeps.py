"""Made-up sweeps, written through the real store."""

import hashlib
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa

from cate_sweep.store import Results, Store
from cate_sweep.store.format import METRICS, SCHEMAS
from cate_sweep.store.manifest import MEMBERS, Manifest, StoredPlan, StudyManifest, TaskManifest

PARAMS = {"variant": "full", "noise_cap": 0.05, "mask_prob": 0.05, "fusion_ratio": 0.5, "lr": 0.0005}
COMPONENTS = {"components": {"variant": ["full", "no_nerm", "no_wtrm", "no_pretrain"]}}
ABLATION = COMPONENTS | {
    "noise": {"noise_cap": [0.01, 0.02, 0.03, 0.05, 0.07]},
    "mask": {"mask_prob": [0.01, 0.05, 0.1, 0.2, 0.3]},
    "fusion": {"fusion_ratio": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]},
}
SIX_TASKS = [
    "seed->seed-iv",
    "seed-iv->seed",
    "seed->seed-v",
    "seed-v->seed",
    "seed-iv->seed-v",
    "seed-v->seed-iv",
]
CLASSES = ["negative", "neutral", "positive"]
AWKWARD = ["<script>", "a_b%&", "[red]", "=1+1", "$\\oops{$", "_a|b*c*~^#", "../up"]
FACTS = {
    "method": "cate",
    "status": "ok",
    "target_access": "labelled-train",
    "cut_in_recording": False,
    "majority_share": 0.4,
    "epoch_selection": "last",
    "split": "last",
    "scaling": "zscore",
    "scaling_fit": "train",
    "validation": 0.0,
    "compute_dtype": "float32",
    "device": "cpu",
    "versions": '{"torch": "2.13.0", "cate-sweep": "0.1.0"}',
}


@dataclass
class MadeUp:
    """A test may change any part before it calls `write`."""

    manifest: Manifest
    members: pd.DataFrame
    trials: pd.DataFrame
    details: dict = field(default_factory=dict)

    def write(self, folder, merge=False) -> Results:
        plan = StoredPlan(self.manifest, pa.Table.from_pandas(self.members, MEMBERS, preserve_index=False))
        with Store(folder) as store:
            store.write_plan(plan)
            if len(self.trials):
                frames = {"trials": self.trials, **self.details}
                store.add({kind: typed(kind, frame) for kind, frame in frames.items() if len(frame)})
            if merge:
                store.merge(plan)
        return Results(folder)

    def with_details(self, n_test=30, n_pretrain=5, n_epochs=4):
        """Adds epochs, predictions that are right as often as the trial's accuracy says, and embeddings."""
        rng, ok = np.random.default_rng(0), self.trials[self.trials["status"] == "ok"]
        stages = [("pretrain", epoch + 1) for epoch in range(n_pretrain)]
        stages += [("finetune", epoch + 1) for epoch in range(n_epochs)]
        epochs = self.trials[["trial_id"]].merge(pd.DataFrame(stages, columns=["stage", "epoch"]), how="cross")
        epochs["loss"] = (1 + rng.random(len(epochs))) / epochs["epoch"]
        epochs["train_accuracy"] = (1 - epochs["loss"] / 3).where(epochs["stage"] == "finetune")

        classes = np.array(self.manifest.tasks[0].classes)
        samples = ok[["trial_id", "subject", "accuracy"]].merge(pd.DataFrame({"window": range(n_test)}), how="cross")
        label = samples["window"].to_numpy() % len(classes)
        wrong = samples["window"].to_numpy() >= samples["accuracy"].to_numpy() * n_test
        samples = samples.assign(label=classes[label], predicted=classes[(label + wrong) % len(classes)])

        first = samples[samples["subject"] == self.members["subject"].iloc[0]]
        points = rng.normal(size=(len(first), 8)) + 3 * np.eye(8)[label[first.index]]
        self.details = {
            "epochs": epochs,
            "predictions": samples[["trial_id", "window", "label", "predicted"]],
            "embeddings": first[["trial_id", "label"]].assign(embedding=list(points)),
        }
        return self

    def as_search(self, study, finished=True, per_subject=False):
        """Turns a grid into a search that chose on validation accuracy."""
        next(each for each in self.manifest.studies if each.name == study).sampler = "tpe"
        if finished:
            keys = ["task", "subject"] if per_subject else ["task"]
            scores = self.members["trial_id"].map(self.trials.set_index("trial_id")["validation_accuracy"])
            own = self.members.assign(score=scores)[self.members["study"] == study]
            means = own.groupby([*keys, "config"])["score"].transform("mean")
            self.members.loc[own.index, "chosen"] = means == means.groupby([own[key] for key in keys]).transform("max")
        return self


def typed(kind, frame) -> pa.Table:
    table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
    known = SCHEMAS[kind]
    return table.cast(pa.schema(known.field(each.name) if each.name in known.names else each for each in table.schema))


def made_up(
    studies=COMPONENTS,
    tasks=("a->b",),
    n_subjects=8,
    sessions=(1,),
    seeds=(0,),
    seed=0,
    classes=CLASSES,
    folds=(None,),
    **manifest,
) -> MadeUp:
    """A sweep in which subjects differ and configs do not."""
    configs = {
        name: {
            ", ".join(f"{key}={value}" for key, value in values.items()) or "base": values
            for values in (dict(zip(grid, point, strict=True)) for point in product(*grid.values()))
        }
        for name, grid in studies.items()
    }
    resolved = [(name, label, PARAMS | values) for name in configs for label, values in configs[name].items()]
    rows = pd.DataFrame(
        {"study": name, "config": label, "base": params == PARAMS, "key": _digest(params), **params}
        for name, label, params in resolved
    )
    subjects = [str(number + 1) for number in range(n_subjects)]
    slots = pd.DataFrame(
        product(tasks, subjects, sessions, folds, seeds), columns=["task", "subject", "session", "fold", "seed"]
    )
    rows = rows.merge(slots.assign(slot=[f"{slot:06}" for slot in slots.index]), how="cross")
    rows = rows.assign(trial_id=rows["key"] + rows["slot"], chosen=False)

    rng = np.random.default_rng(seed)
    trials = rows.drop_duplicates("trial_id").drop(columns=["study", "config", "base", "chosen", "key", "slot"])
    talent = rng.uniform(0.45, 0.8, n_subjects)[trials["subject"].astype(int) - 1]
    scores = {name: talent + rng.normal(0, 0.03, len(trials)) for name in [*METRICS, "validation_accuracy"]}
    trials = trials.assign(**scores, **FACTS, simulated=manifest.get("simulated", False))
    trials["accuracy_best_test_epoch"] = trials["accuracy"] + rng.uniform(0, 0.06, len(trials))
    return MadeUp(
        Manifest(
            **{"name": "made-up", "protocol": "cross-corpus", "simulated": False} | manifest,
            tasks=[
                TaskManifest(
                    name=task, source=task.rpartition("->")[0] or None, target=task.split("->")[-1], classes=classes
                )
                for task in tasks
            ],
            studies=[StudyManifest(name=name, configs=labelled) for name, labelled in configs.items()],
        ),
        rows[MEMBERS.names].copy(),
        trials.reset_index(drop=True),
    )


def _digest(params) -> str:
    return hashlib.sha256(repr(params).encode()).hexdigest()[:10]
