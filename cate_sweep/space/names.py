"""What tables and figures call methods, parameters and configs. No name is part of a trial's id."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cate_sweep.space import yaml_text

_BETWEEN_VALUES = re.compile(r",\s*(?=[\w.]+\s*=)")


def text_of(value: Any) -> str:
    """Returns a parameter's value as it stands in a config's label."""
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def label(swept: Mapping[str, Any]) -> str:
    """Returns a config's key in the results, such as "lr=0.001, d_model=64", or "base" if nothing is swept."""
    return ", ".join(f"{name}={text_of(value)}" for name, value in swept.items()) or "base"


def values_in(key: str) -> dict[str, Any]:
    """Returns the values in a key of `names` such as "lr=1e-3, dropout=0", or none if it has no equals sign.

    Raises `InputError` if a value is not YAML.
    """
    pairs = (part.partition("=") for part in _BETWEEN_VALUES.split(key))
    values = {name.strip(): yaml_text.parse(text, f"names: {key}") for name, equals, text in pairs if equals}
    return {name: Path(str(value)).name if name == "method" else value for name, value in values.items()}


class Names:
    """The names that a search space gives under `names`, and the default for whatever it leaves unnamed.

    Args:
        given: The names, each under a method, a parameter, a value, a study, or values such as "lr=0.01, dropout=0".
        methods: All the methods of the sweep, as the results call them.

    Example:
        Names({"eegnet": "EEGNet"}, ["eegnet"]).config({"method": "eegnet", "lr": 0.01})  # "EEGNet, lr=0.01"
    """

    def __init__(self, given: Mapping[str, str], methods: Iterable[str]) -> None:
        self._words = {Path(key).name if ":" in key else key: name for key, name in given.items()}
        settings = [(values, name) for key, name in given.items() if (values := values_in(key))]
        self._settings = sorted(settings, key=lambda setting: -len(setting[0]))  # the most specific one wins
        self._classes = Counter(method.rpartition(":")[2] for method in set(methods))

    def get(self, word: str) -> str | None:
        """Returns the name that was given under this key, or None."""
        return self._words.get(word)

    def parameter(self, parameter: str) -> str:
        """Returns a parameter's name."""
        return self.get(parameter) or parameter

    def method(self, method: str) -> str:
        """Returns a method's name. By default that is its class, with its file where two classes are called alike."""
        place, _, name = method.rpartition(":")
        default = f"{name} in {place}" if place and self._classes[name] > 1 else name
        return self._given("method", method) or self.get(default) or default

    def value(self, parameter: str, value: Any) -> str:
        """Returns the name of one value of a parameter, for a place that shows the parameter too."""
        return self.method(value) if parameter == "method" else self._given(parameter, value) or text_of(value)

    def config(self, values: Mapping[str, Any]) -> str:
        """Returns the name of a config with these swept values."""
        parts = {parameter: self._part(parameter, value) for parameter, value in values.items()}
        for setting, name in self._settings:
            if len(setting) > 1 and setting.items() <= values.items():
                first = next(parameter for parameter in values if parameter in setting)
                parts = {
                    key: name if key == first else parts[key] for key in parts if key == first or key not in setting
                }
                break
        return ", ".join(parts.values())

    def _part(self, parameter: str, value: Any) -> str:
        """Returns one value's part of a config's name, which is "parameter=value" unless the value has a name."""
        if parameter == "method":
            return self.method(value)
        return self._given(parameter, value) or f"{self.parameter(parameter)}={text_of(value)}"

    def _given(self, parameter: str, value: Any) -> str | None:
        """Returns the name that was given to one value of a parameter, or None."""
        exact = (name for setting, name in self._settings if setting == {parameter: value})
        return next(exact, None) or self._words.get(text_of(value))
