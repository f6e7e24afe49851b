"""The keys of a search space, and the values that each accepts."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from cate_sweep.data.sessions import Session, parse_session
from cate_sweep.errors import InputError
from cate_sweep.schema import Schema
from cate_sweep.source_code import names_file
from cate_sweep.space.datasets import DatasetEntry
from cate_sweep.space.names import text_of, values_in
from cate_sweep.space.published import Published
from cate_sweep.space.studies import Search, Study, as_list


def _distinct(values: list) -> list:
    """Returns the list unchanged, and raises `ValueError` if it is empty or repeats a value."""
    if not values:
        raise ValueError("should not be empty")
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is given twice")
    return values


Names = Annotated[list[str], BeforeValidator(as_list), AfterValidator(_distinct)]
Numbers = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**32, strict=True)]], BeforeValidator(as_list), AfterValidator(_distinct)
]


def _as_sessions(values: Any) -> list[Session]:
    """Returns one or several sessions as a list. Raises `ValueError` unless each is a whole number or a name."""
    for value in as_list(values):
        if isinstance(value, bool) or not (isinstance(value, str) or (isinstance(value, int) and value >= 0)):
            raise ValueError(f"a session should be a whole number or a name, not {value!r}")
    return [parse_session(value) for value in as_list(values)]


Sessions = Annotated[list[Session], BeforeValidator(_as_sessions), AfterValidator(_distinct)]
# macOS may store an accent apart from its letter, which pdfLaTeX cannot set.
Title = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(lambda text: normalize("NFC", text))]


class Task(Schema):
    """One entry under `tasks:`: the dataset to test on, with any source corpus and the classes to tell apart."""

    name: str | None = None
    source: str | None = None
    target: str
    classes: Names | None = None
    train_sessions: Sessions | None = None
    test_sessions: Sessions | None = None

    @property
    def title(self) -> str:
        """The task's name in tables: its `name`, or else "source->target"."""
        return self.name or (f"{self.source}->{self.target}" if self.source else self.target)


class Space(Schema):
    """A validated search space. Its fields are the keys of the YAML file, which `docs/search-spaces.md` describes."""

    name: str
    protocol: str = "cross-corpus"  # looked up in the registry when the space is planned
    method: Names = Field(["cate"])
    datasets: dict[str, DatasetEntry] = Field({})
    tasks: list[Task] = Field(min_length=1)
    subjects: Names | None = None  # None means all
    sessions: Sessions | None = None  # None means all; if the key is left out, the protocol chooses
    seeds: Numbers = Field([0])
    params: dict[str, Any] = Field({})
    studies: dict[str, Study] = Field({})
    names: dict[str, Title] = Field({})
    published: list[Published] = Field([])

    data: Path | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    compute_dtype: Literal["auto", "bfloat16", "float32", "float64"] = "auto"
    compile: bool | None = None  # None leaves the choice to the packer
    keep_models: bool = False

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, values: Any) -> Any:
        """Treats an empty key as left out, moves `params.method` to the top, and drops each study that is null.

        An empty `method` raises `ValueError`.
        """
        if not isinstance(values, dict):
            return values
        if "method" in values and values["method"] is None:
            raise ValueError("'method' is empty. Name one, or remove the key to get cate")
        if any(isinstance(each, dict) for each in as_list(values.get("method"))):
            raise ValueError(
                "'method' is a name or a list of them. For tables, rename one with names: {eegnet: EEGNet}"
            )
        values = {key: value for key, value in values.items() if value is not None}
        if isinstance(params := values.get("params"), dict) and "method" in params:
            values |= {"method": params["method"], "params": {key: params[key] for key in params if key != "method"}}
        if isinstance(studies := values.get("studies"), dict):
            values["studies"] = {name: study for name, study in studies.items() if study is not None}
        return values

    @field_validator("subjects", "sessions", "compile", mode="before")
    @classmethod
    def _left_open(cls, value: Any) -> Any:
        """Reads "all" and "auto" as None."""
        return None if isinstance(value, str) and value.lower() in ("all", "auto") else value

    @field_validator("name")
    @classmethod
    def _names_a_folder(cls, name: str) -> str:
        """Returns the name, and raises `ValueError` if it could not be the name of the results' folder."""
        if not name.strip(". ") or len(name) > 100 or set(name) & set("/\\") or not name.isprintable():
            raise ValueError("it names the results' folder, so it must be short, with no slash or invisible character")
        return name

    @field_validator("names", mode="before")
    @classmethod
    def _names_as_text(cls, names: Any) -> Any:
        """Turns the numbers, switches and null under `names` into text, as in {16: Narrow}."""
        if not isinstance(names, dict):
            return names
        keys = (text_of(key) if isinstance(key, int | float | None) else key for key in names)
        texts = (str(name) if type(name) in (int, float) else name for name in names.values())
        return dict(zip(keys, texts, strict=True))

    @field_validator("names")
    @classmethod
    def _readable_keys(cls, names: dict[str, str]) -> dict[str, str]:
        """Returns the names, and raises `ValueError` if a key has a value that is not YAML."""
        for key in names:
            try:
                values_in(key)
            except InputError:
                raise ValueError(f"the values in '{key}' cannot be read. Write them as in lr=0.01, dropout=0") from None
        return names

    @field_validator("tasks")
    @classmethod
    def _distinct_tasks(cls, tasks: list[Task]) -> list[Task]:
        """Names tasks that would share a title after their classes and sessions, and refuses any that still do."""
        counts = Counter(task.title for task in tasks)
        named = []
        for task in tasks:
            details = [
                ",".join(map(str, part)) for part in (task.classes, task.train_sessions, task.test_sessions) if part
            ]
            clash = counts[task.title] > 1 and details and not task.name
            named.append(task.model_copy(update={"name": f"{task.title} ({'; '.join(details)})"}) if clash else task)
        _distinct([task.title for task in named])
        return named

    @property
    def dataset_names(self) -> list[str]:
        """The names of the datasets that the tasks use."""
        return list(dict.fromkeys(name for task in self.tasks for name in (task.source, task.target) if name))

    @property
    def method_names(self) -> list[str]:
        """The methods at the top of the file, and those that its studies name."""
        names = list(self.method)
        for study in self.studies.values():
            if not isinstance(study, Search):
                names += study.get("method", [])
            elif "method" in study.ranges:
                names += study.ranges["method"].corners
        return names

    def method_named(self, short_name: str) -> str:
        """Returns the full name, with its folder, of the method that the results call `short_name`."""
        return next((name for name in self.method_names if Path(name).name == short_name), short_name)

    def with_methods(self, renamed: Callable[[Any], Any]) -> Self:
        """Returns the space with each method's name, wherever it stands, passed through `renamed`."""

        def study(study: Study) -> Study:
            if not isinstance(study, Search):
                return {key: [*map(renamed, values)] if key == "method" else values for key, values in study.items()}
            if (methods := study.ranges.get("method")) is None:
                return study
            methods = methods.model_copy(update={"choice": [*map(renamed, methods.corners)]})
            return study.model_copy(update={"ranges": study.ranges | {"method": methods}})

        studies = {name: study(each) for name, each in self.studies.items()}
        return self.model_copy(update={"method": [*map(renamed, self.method)], "studies": studies})

    def with_default_sessions(self, sessions: Sequence[int] | None) -> Self:
        """Returns the space with these sessions, unless it names its own. None means all."""
        if "sessions" in self.model_fields_set:
            return self
        return self.model_copy(update={"sessions": sessions and list(sessions)})

    def with_data(self, folder: str | Path | None) -> Self:
        """Returns the space with the folder of its built-in datasets: this one, its own, or CATE_SWEEP_DATA."""
        folder = folder or self.data or os.environ.get("CATE_SWEEP_DATA")
        return self.model_copy(update={"data": Path(folder).expanduser().resolve() if folder else None})

    def anchored(self, folder: Path) -> Self:
        """Returns the space with each relative path made absolute, starting from `folder`."""

        def absolute(path: Path | None) -> Path | None:
            return path and folder / path.expanduser()

        def method(name: Any) -> Any:
            file, _, attribute = str(name).rpartition(":")
            return f"{absolute(Path(file))}:{attribute}" if names_file(str(name)) else name

        changes = {
            "data": absolute(self.data),
            "datasets": {name: own.anchored(folder) for name, own in self.datasets.items()},
        }
        return self.with_methods(method).model_copy(update=changes)

    def document(self) -> dict[str, Any]:
        """Returns the space as plain values, which load as the same space when they are written as YAML."""
        document = self.model_dump(mode="json", exclude_none=True)
        document["method"] = self.method if len(self.method) > 1 else self.method[0]
        document["subjects"] = self.subjects or "all"
        if "sessions" in self.model_fields_set:
            document["sessions"] = self.sessions or "all"
        return document
