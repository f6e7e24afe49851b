"""The `tensorboard/` folder of a sweep, with one TensorBoard run for each model that is trained."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from cate_sweep.engine.pack import Arrays
from cate_sweep.execution.rows import Result
from cate_sweep.execution.tensorboard.events import EventFile, is_finished
from cate_sweep.files import remove
from cate_sweep.hashing import digest
from cate_sweep.methods import short_name
from cate_sweep.planning.plan import Plan
from cate_sweep.planning.trials import StageRun, Trial
from cate_sweep.space.names import label
from cate_sweep.space.studies import Search, swept_in
from cate_sweep.store import Results
from cate_sweep.store.format import TENSORBOARD_FOLDER

log = logging.getLogger(__name__)

_TESTED, _EARLIER = "trials", "stages"  # the subfolders for tested models, and for those that others start from
_ID_DIGITS = 12
_MOST_NAME_BYTES = 200
_MODELS_READ_AT_ONCE = 2000


class TensorBoard:
    """Writes the curves that reach the driver. They hold no test score, so that nobody picks a config by one.

    An error in writing ends the logging with a warning, and the sweep goes on.
    """

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._sweep, self._root, self._plan = folder, folder / TENSORBOARD_FOLDER, plan
        studies = plan.configs.studies.values()
        swept = [name for study in studies for name in swept_in(study)]
        if any(isinstance(study, Search) and study.halving for study in studies):
            swept.append("epochs")
        self._swept = dict.fromkeys(swept)
        # A run's folder ends with its model's id, by which it is found again after its task or config is renamed.
        found = (path for kind in (_TESTED, _EARLIER) for path in self._root.glob(f"{kind}/*,{'?' * _ID_DIGITS}"))
        self._folders = {(path.parent.name, path.name[-_ID_DIGITS:]): path for path in found}
        self._files: dict[str, EventFile] = {}  # of the stage runs in training
        self._is_broken = False

    def catch_up(self, stored: set[str]) -> None:
        """Removes the runs that the plan no longer has, and writes those of the stored trials that lack one."""
        trials = self._plan.trials.values()
        planned = {_key(each, each is trial.last) for trial in trials for each in trial.last.chain}
        missing = defaultdict(list)
        for trial in trials:
            if trial.id in stored and not all(self._has(each, each is trial.last) for each in trial.last.chain):
                missing[trial.last.id].append(trial)
        groups = list(missing.values())
        with self._guarded():
            for key in self._folders.keys() - planned:
                remove(self._folders.pop(key))
            for first in range(0, len(groups), _MODELS_READ_AT_ONCE):
                self._write_stored(groups[first : first + _MODELS_READ_AT_ONCE])

    def extend(self, stage_run: StageRun, trials: Sequence[Trial], history: Arrays) -> None:
        """Writes the new epochs of a model in training. `trials` are those that test it."""
        if not self._is_broken:
            with self._guarded():
                self._file(stage_run, trials).add_epochs(history)

    def finish(self, stage_runs: Sequence[StageRun], histories: Sequence[Arrays], results: Sequence[Result]) -> None:
        """Completes the runs of a pack that has been stored."""
        if self._is_broken:
            return
        by_model = defaultdict(list)
        for result in results:
            by_model[result.trial.last.id].append(result)
        with self._guarded():
            for stage_run, history in zip(stage_runs, histories, strict=True):
                if own := by_model[stage_run.id]:
                    self._complete(stage_run, history, [each.trial for each in own], own[0].ok, own[0].validation_score)
                elif stage_run.has_dependents:
                    self._complete(stage_run, history)

    def release(self, stage_runs: Iterable[StageRun]) -> None:
        """Forgets the files of stage runs that have left their worker. A further attempt starts its run anew."""
        for stage_run in stage_runs:
            self._files.pop(stage_run.id, None)

    def _write_stored(self, groups: Sequence[Sequence[Trial]]) -> None:
        """Writes runs from the rows in the store. The trials of each group share one model."""
        results, ids = Results(self._sweep), [trials[0].id for trials in groups]
        table = results.table("trials", ["status", "validation_score"], ids)
        rows = {row["trial_id"]: row for row in table.to_pylist()}
        epochs = results.table("epochs", trials=ids).to_pandas().sort_values("epoch")
        epochs = epochs.set_index(["trial_id", "stage"]).drop(columns="epoch").astype(float)
        histories = {
            key: {name: values.to_numpy() for name, values in frame.items() if name == "loss" or values.notna().any()}
            for key, frame in epochs.groupby(level=[0, 1])
        }
        for trials in groups:
            id, (*earlier, last) = trials[0].id, trials[0].last.chain
            for stage_run in earlier:
                if not self._has(stage_run, is_tested=False):
                    self._complete(stage_run, histories.get((id, stage_run.stage.name), {}))
            if not self._has(last, is_tested=True):
                outcome = rows[id]["status"] == "ok", rows[id].get("validation_score")
                self._complete(last, histories.get((id, last.stage.name), {}), trials, *outcome)

    def _complete(
        self,
        stage_run: StageRun,
        history: Arrays,
        trials: Sequence[Trial] = (),
        is_ok: bool = True,
        validation_score: float | None = None,
    ) -> None:
        file = self._file(stage_run, trials)
        file.add_epochs(history)
        if trials:
            file.add_outcome(is_ok, validation_score)
        file.mark_finished()
        self.release([stage_run])

    def _has(self, stage_run: StageRun, is_tested: bool) -> bool:
        """Whether a model has a finished run. One that is tested and also calibrated needs only the first."""
        keys = {_key(stage_run, is_tested), _key(stage_run, True)}
        return any(is_finished(self._folders[key]) for key in keys if key in self._folders)

    def _file(self, stage_run: StageRun, trials: Sequence[Trial]) -> EventFile:
        """Returns the file of a model's run, which it starts if need be."""
        if stage_run.id not in self._files:
            kind, id = key = _key(stage_run, bool(trials))
            folder = self._folders.setdefault(key, self._root / kind / f"{self._name(stage_run, trials)},{id}")
            self._files[stage_run.id] = file = EventFile(folder, "" if trials else f"{stage_run.stage.name}/")
            if trials:
                values = {"task": _tasks(trials), **trials[0].config.columns}
                file.add_hyperparameters(digest(values), values)
        return self._files[stage_run.id]

    def _name(self, stage_run: StageRun, trials: Sequence[Trial]) -> str:
        """Returns a run's name, by which users filter runs, as in "eegnet,task=mine,subject=3,seed=0,lr=0.01"."""
        if trials:
            values = trials[0].coordinates | {"task": _tasks(trials)} | trials[0].config.swept(self._swept)
            if len({trial.split.subject for trial in trials}) > 1:  # the subjects of a fold
                del values["subject"]
        else:
            values = {"stage": stage_run.stage.name, "seed": stage_run.seed}
        values = {name: value for name, value in values.items() if name != "method" and value is not None}
        name = f"{short_name(stage_run.method_name)},{label(values)}".replace(", ", ",").replace("->", "-to-")
        return re.sub(r"[^\w.=,+-]+", "_", name).encode()[:_MOST_NAME_BYTES].decode(errors="ignore")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._is_broken = True
            log.warning("%s cannot be written: %s. The next run with --tensorboard fills it in.", self._root, error)


def _tasks(trials: Sequence[Trial]) -> str:
    """Returns the tasks that test one model. Tasks with one target share a model that does not read the source."""
    return "+".join(dict.fromkeys(trial.task.title for trial in trials))


def _key(stage_run: StageRun, is_tested: bool) -> tuple[str, str]:
    return _TESTED if is_tested else _EARLIER, stage_run.id[:_ID_DIGITS]
