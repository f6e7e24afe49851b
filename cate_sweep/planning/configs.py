"""Checks the studies of a search space, and turns their values into configs."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from cate_sweep.data.registry import find_dataset
from cate_sweep.errors import InputError, suggest
from cate_sweep.methods import short_name
from cate_sweep.planning.config import Config, find_protocol, schema_of
from cate_sweep.preprocessing.parameters import WINDOWING
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.space import Space
from cate_sweep.space.names import text_of, values_in
from cate_sweep.space.studies import Grid, Search, Study, as_list, swept_in
from cate_sweep.store.format import TRIAL_COLUMNS

log = logging.getLogger(__name__)


class Configs:
    """The configs that a search space can ask for. A study's values override `params`, which override the defaults.

    Creating it loads every method, and raises `InputError` for a parameter that none of them has.

    Attributes:
        studies: The grids and searches by name. A space without any has one grid, of its `params`.
        base: The config of `params` alone, or None if no study uses its method.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self.studies = _studies(space)
        methods = {name: self._methods_of(study) for name, study in self.studies.items()}
        self._schemas = {method: schema_of(method, space) for group in methods.values() for method in group}
        self._check_columns()
        self._check_known(space.params, self._schemas, "params")
        for name, study in self.studies.items():
            self._check_known(swept_in(study), methods[name], f"studies.{name}")
            if isinstance(study, Search):
                self._check_ranges(study, f"studies.{name}")
        self.base = self.resolve({}, "params") if space.method[0] in self._schemas else None
        self._warn_of_unused_names()

    def resolve(self, values: Mapping[str, Any], where: str) -> Config:
        """Returns the config with these values. `where` starts the message of any `InputError`."""
        method = values.get("method", self._space.method[0])
        return self._schemas[method].parse(method, self._space.params | dict(values), where)

    def grid(self, study: str, grid: Grid) -> Iterator[tuple[dict[str, Any], Config]]:
        """Yields the swept values and the config of each point of a grid.

        A method ignores a parameter that it lacks, so points that differ only in such a one are yielded once.
        """
        seen = set()
        for values in product(*grid.values()):
            config = self.resolve(dict(zip(grid, values, strict=True)), f"studies.{study}")
            if config.key not in seen:
                seen.add(config.key)
                yield config.swept(grid), config

    def example(self, name: str) -> Config:
        """Returns one config of the named study, from which its splits can be counted."""
        study = self.studies[name]
        if isinstance(study, Search):
            return self.resolve({"method": self._methods_of(study)[0]}, "params")
        return next(self.grid(name, study))[1]

    def sweeps_windowing(self, search: Search) -> bool:
        """Returns whether a search changes how clips are cut into windows, so that it must compare whole clips."""
        found = (self._schemas[method].find(name) for method in self._methods_of(search) for name in search.ranges)
        return any(each and each.part == "preprocessing" and each.key in WINDOWING for each in found)

    def shared_params(self) -> dict[str, Any]:
        """Returns `params`, together with every default on which the swept methods agree."""
        defaults: dict[str, list[Any]] = {}
        for schema in self._schemas.values():
            for name, parameter in schema.parameters.items():
                if not parameter.field.is_required():
                    default = schema.defaults.get(name, parameter.field.get_default(call_default_factory=True))
                    defaults.setdefault(name, []).append(default)
        agreed = {name: values[0] for name, values in defaults.items() if values.count(values[0]) == len(values)}
        return agreed | self._space.params

    def alone(self, swept: Mapping[str, Any], config: Config) -> dict[str, Any]:
        """Returns the keys `method` and `params` of a search space that runs only this config."""
        schema = self._schemas[config.method_name]
        params = {name: value for name, value in (self._space.params | dict(swept)).items() if schema.find(name)}
        return {"method": config.method_name, "params": params}

    def _methods_of(self, study: Study) -> list[str]:
        """Returns the names of the methods that a study can train."""
        if isinstance(study, Search):
            names = study.ranges["method"].corners if "method" in study.ranges else self._space.method[:1]
        else:
            names = study.get("method", self._space.method[:1])
        return [str(name) for name in names]

    def _check_known(self, values: Mapping[str, Any], methods: Iterable[str], where: str) -> None:
        """Refuses a name that is a parameter of none of the methods, nor of the protocol."""
        schemas = [self._schemas[method] for method in methods]
        for name, value in values.items():
            if name != "method" and not any(schema.find(name) for schema in schemas):
                known = dict.fromkeys(["method", *(each for schema in schemas for each in schema.parameters)])
                key = next((key for key in (name, f"{name}s") if key in Space.model_fields), None)
                hint = f"'{key}' is a key of the file itself." if key else suggest(name, known)
                if any(isinstance(each, dict) and each.keys() & known for each in as_list(value)):
                    hint = "A study lists values. To name a config in tables, add names: {variant=no_nerm: No NERM}."
                if others := [each for each, protocol in PROTOCOLS.items() if name in protocol.model_fields]:
                    hint = f"It goes with {' or '.join(others)}. Remove it."
                owners = ", ".join(map(short_name, methods))
                raise InputError(f"{where}: '{name}' is no parameter of {owners} or {self._space.protocol}. {hint}")

    def _check_ranges(self, search: Search, where: str) -> None:
        """Refuses a search whose ranges hold invalid values, or whose configs could not be compared."""
        not_searched = find_protocol(self._space.protocol).not_searched
        built_ins = [find_dataset(name) for name in self._space.dataset_names if name not in self._space.datasets]
        labelling = {key for dataset in built_ins for key in dataset.not_searched}
        for method in self._methods_of(search):
            schema = self._schemas[method]
            if search.halving and not schema.find("epochs"):
                raise InputError(f"{where}: halving shortens 'epochs', which {method} lacks. Remove 'halving'.")
            for name, values in search.ranges.items():
                parameter = schema.find(name)
                if parameter and parameter.part == "protocol" and parameter.key in not_searched:
                    raise InputError(f"{where}: '{name}' changes the validation data. Sweep it in a grid.")
                if parameter and parameter.part == "dataset" and parameter.key in labelling:
                    raise InputError(f"{where}: '{name}' changes the labels or the clips. Sweep it in a grid.")
                if parameter and parameter.field.annotation is int and (values.uniform or values.log):
                    raise InputError(f"{where}: '{name}' is a whole number. Use an integer or choice range.")
                for value in values.corners:
                    protocol = self.resolve({"method": method, name: value}, where).protocol
                    if not protocol.validation:
                        raise InputError(f"{where}: a search needs validation data. Add validation: 0.25 to params.")
                    if getattr(protocol, "calibration_clips", None) and self.sweeps_windowing(search):
                        raise InputError(
                            f"{where}: a search over windows cannot be combined with 'calibration_clips'. "
                            "Search with calibration_clips: 0, and then calibrate with the values that it chose."
                        )

    def _warn_of_unused_names(self) -> None:
        """Warns of each key under `names` that names nothing. It is no error, since `--set` may drop a value."""
        swept: dict[str, list[Any]] = {"method": [*map(short_name, self._schemas)]}
        for study in self.studies.values():
            grid = {name: each.corners for name, each in study.ranges.items()} if isinstance(study, Search) else study
            for name in grid.keys() - {"method"}:
                swept.setdefault(name, []).extend(grid[name])
        words = [
            *self.studies,
            *swept,
            *(method.rpartition(":")[2] for method in swept["method"]),
            *(text_of(value) for values in swept.values() for value in values),
        ]
        for key in self._space.names:
            values = values_in(key)
            is_swept = values and all(value in swept.get(name, ()) for name, value in values.items())
            if not (is_swept or key in words or short_name(key) in swept["method"]):
                labels = [f"{name}={text_of(value)}" for name in swept for value in swept[name]]
                log.warning("names: '%s' is not in this sweep. %s", key, suggest(key, labels if values else words))

    def _check_columns(self) -> None:
        """Raises `InputError` if a parameter has the name of a results column, or two methods share a short name."""
        for method, schema in self._schemas.items():
            for name, parameter in schema.parameters.items():
                if parameter.part == "method" and name in TRIAL_COLUMNS:
                    raise InputError(f"{method}: the results use '{name}' for something else. Rename it.")
        if len({*map(short_name, self._schemas)}) < len(self._schemas):
            raise InputError("two methods have the same file name and class. Rename one file.")


def _studies(space: Space) -> dict[str, Study]:
    """Returns the space's studies. With several methods at the top of the file, each grid is run for each.

    Without any, it makes one of `params`. A search that lacks a range for several methods raises `InputError`.
    """
    studies = space.studies or {"base" if len(space.method) == 1 else "methods": {}}
    if len(space.method) == 1:
        return studies
    if any(isinstance(study, Search) and "method" not in study.ranges for study in studies.values()):
        raise InputError("a search needs one 'method', or a range for it such as method: {choice: [erm, dann]}.")
    return {
        name: each if isinstance(each, Search) else {"method": space.method} | each for name, each in studies.items()
    }


def most_configs(study: Study) -> int:
    """Returns an upper bound on the number of configs that a study trains."""
    if isinstance(study, Search):
        return study.budget * (2 if study.halving else 1)
    return math.prod(map(len, study.values()))
