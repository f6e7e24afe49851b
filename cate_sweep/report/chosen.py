"""What a search chose on validation data, as a search space that runs only that config."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cate_sweep.report.sweep import Study, Sweep, search_unit
from cate_sweep.report.wording import printable
from cate_sweep.space import Space, yaml_text

_WIDTH = 60  # PyYAML ends a line at the first item beyond this, which keeps most lines within 80 columns.

_DEFAULTS = {key: field.default for key, field in Space.model_fields.items()}


class Choice(NamedTuple):
    """A search's choice on one task."""

    comments: list[str]
    space: dict[str, Any]

    def as_yaml(self) -> str:
        comments = "".join(f"# {printable(comment)}\n" for comment in self.comments)
        return comments + yaml_text.dump(self.space, _WIDTH)


def choices(sweep: Sweep, study: Study) -> Iterator[Choice]:
    """Yields a finished search's choice for each task. A grid yields none, since it is ranked only by test scores.

    Where each fold or subject has its own search, it is the config that most of them chose, or else that with the
    best validation score.
    """
    stored = {each.name: each for each in sweep.manifest.studies}
    if study.search is None or not (manifest := stored[study.name]).chosen:
        return
    whole = sweep.manifest.space
    for task, entry in zip(sweep.tasks, whole["tasks"], strict=True):
        trials = study.search[study.search["task"] == task]
        chosen = trials[trials["chosen"]]
        if chosen.empty or chosen["slot"].nunique() < trials["slot"].nunique():
            continue
        unit = search_unit(chosen)
        votes = chosen.groupby("config", sort=False).agg(n=(unit, "nunique"), score=("validation_score", "mean"))
        label = votes.sort_values(["n", "score"], ascending=False, kind="stable").index[0]

        comments = [f"Chosen on validation {study.selection_metric}, for {task}."]
        if sweep.simulated:
            comments.append("The data were simulated (--demo), so this says nothing about real EEG.")
        if manifest.chose_apart:
            comments += [
                f"Each {unit} had its own search. {votes['n'][label]} of {chosen[unit].nunique()} chose this config.",
                f"One {unit}'s validation data is another's test data, so running this",
                "again on the same data scores too high. Quote the table's score.",
            ]
        left_out = "name", "studies", "names", "method", "params", "datasets", "tasks"
        kept = {key: value for key, value in whole.items() if key not in left_out and value != _DEFAULTS.get(key)}
        space = {"name": f"{whole['name'][:90]}-chosen"} | kept
        used = {name: own for name, own in whole["datasets"].items() if name in (entry["target"], entry.get("source"))}
        yield Choice(
            comments, space | ({"datasets": used} if used else {}) | {"tasks": [entry]} | manifest.chosen[label]
        )
