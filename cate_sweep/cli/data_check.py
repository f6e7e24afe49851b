"""Reads datasets in full for `cate-sweep data check`, and finds what is wrong with them."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cate_sweep.data.corpus import Corpus
from cate_sweep.data.custom.recordings import RecordingsTable
from cate_sweep.data.dataset import Dataset
from cate_sweep.data.disk import NotFound, OtherData
from cate_sweep.data.registry import BUILT_IN, find_dataset
from cate_sweep.errors import InputError
from cate_sweep.preprocessing import CorpusLoader, Preprocessing
from cate_sweep.preprocessing.notes import log_notes
from cate_sweep.schema import Schema
from cate_sweep.space import Space, load_space


@dataclass
class Findings:
    """The datasets that could be read, each with its rate where it has one, and the errors of the others."""

    datasets: dict[str, tuple[Corpus, float | None]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def check(path: Path, root: Path | None = None) -> Findings:
    """Reads a folder of data, or a search space's datasets with the preprocessing in its `params`.

    `root` holds a search space's built-in datasets. By default it is the space's `data`, or else CATE_SWEEP_DATA.
    """
    if not path.exists():
        raise InputError(f"{path}: no such folder or file. Give a folder of data, or a search space.")
    if path.is_dir():
        root, datasets, parameters = path, _in_folder(path), Preprocessing()
    else:
        space = load_space(path).with_data(root)
        root, datasets = space.data, _in_space(space)
        parameters = Preprocessing.parse(_params_of(Preprocessing, "preprocessing", space), f"{path}: params")
    findings, near_misses = Findings(), []
    for name, dataset in datasets.items():
        try:
            findings.datasets[name] = _read(CorpusLoader(name, dataset, root), parameters)
            log_notes(findings.datasets[name][0])
        except InputError as error:
            if isinstance(error, OtherData) and path.is_dir():
                near_misses.append(str(error))
            elif not (isinstance(error, NotFound) and path.is_dir()) and str(error) not in findings.problems:
                findings.problems.append(str(error))
    if not (findings.datasets or findings.problems):
        # Beside a dataset that was found, a file such as s01.bdf is most likely its own, and no mistake.
        findings.problems = list(dict.fromkeys(near_misses))
    if not (findings.datasets or findings.problems):
        raise InputError(
            f"{path}: found none of {', '.join(BUILT_IN)} in any folder below, and no recordings.csv. Unzip the "
            "downloads there. For data of your own, check the search space that describes it."
        )
    return findings


def _in_folder(folder: Path) -> dict[str, Dataset]:
    """Returns the datasets to look for in a folder: all built-in ones, and each recordings.csv in or just below it."""
    datasets = {name: find_dataset(name)() for name in BUILT_IN}
    for table in sorted([*folder.glob("recordings.csv"), *folder.glob("*/recordings.csv")]):
        datasets[str(table.relative_to(folder))] = RecordingsTable(recordings=table)
    return datasets


def _in_space(space: Space) -> dict[str, Dataset]:
    """Returns the datasets that a search space defines or names in its tasks, by name."""

    def built_in(name: str) -> Dataset:
        kind = find_dataset(name, space.datasets)
        return kind.parse(_params_of(kind, "dataset", space), "params")

    return {name: space.datasets.get(name) or built_in(name) for name in [*space.dataset_names, *space.datasets]}


def _params_of(schema: type[Schema], part: str, space: Space) -> dict[str, Any]:
    """Returns the space's fixed values of a schema's fields, named either plainly or as in "preprocessing.window"."""
    names = {spelling: key for key in schema.model_fields for spelling in (key, f"{part}.{key}")}
    if ":" in space.method[0] and names.keys() & space.params.keys():  # a user's method may have such a name itself
        from cate_sweep.methods import find_method

        names = {name: key for name, key in names.items() if name not in find_method(space.method[0]).model_fields}
    return {key: space.params[spelling] for spelling, key in names.items() if spelling in space.params}


def _read(loader: CorpusLoader, parameters: Preprocessing) -> tuple[Corpus, float | None]:
    """Returns the dataset's features, or its raw EEG if the windows are too short for those, and its sampling rate."""
    corpus = None
    if not (loader.holds_features or parameters.bands):
        with suppress(InputError):  # any other cause comes up again below
            corpus = loader.corpus(parameters, "features")
    corpus = corpus or loader.corpus(parameters, "features" if loader.holds_features or parameters.bands else "raw")
    return corpus, (parameters.resample or corpus.origin.sfreq) if corpus.origin else None
