"""Finds the ways in which a sweep's configs place their windows, so that all can be given the same clips."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

from cate_sweep.errors import InputError
from cate_sweep.planning.configs import Configs
from cate_sweep.preprocessing.parameters import TIMING, Preprocessing
from cate_sweep.space.studies import Search, Study


def timings_of(configs: Configs) -> list[Preprocessing]:
    """Returns each distinct setting of the parameters in `TIMING`. A search gives the corners of its ranges."""
    timings = []
    for name, study in configs.studies.items():
        examples = [configs.example(name)]
        for values in _points(study):
            with suppress(InputError):  # such as a corner with `tmin` after `tmax`
                examples.append(configs.resolve(values, name))
        timings += [Preprocessing(**config.preprocessing.model_dump(include=set(TIMING))) for config in examples]
    return list({timing.model_dump_json(): timing for timing in timings}.values())


def _points(study: Study) -> Iterator[dict[str, Any]]:
    """Yields each combination of the study's methods and timing parameters."""
    swept = {name: _ends(each.corners) for name, each in study.ranges.items()} if isinstance(study, Search) else study
    names = [name for name in swept if name == "method" or name.removeprefix("preprocessing.") in TIMING]
    return (dict(zip(names, values, strict=True)) for values in product(*(swept[name] for name in names)))


def _ends(choices: list[Any]) -> list[Any]:
    """Returns the lowest and the highest of the numbers, and all choices that are not numbers."""
    numbers = [choice for choice in choices if isinstance(choice, int | float)]
    return [choice for choice in choices if choice not in numbers or choice in (min(numbers), max(numbers))]
