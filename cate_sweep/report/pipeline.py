"""The sentences of a methods section on how the EEG was preprocessed and how the networks were trained."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from cate_sweep.report.sweep import Sweep
from cate_sweep.report.wording import alternatives, listed
from cate_sweep.store.manifest import Facts
from cate_sweep.text import counted

_MOST_VALUES = 4  # More numbers than this are given as a range.
_MOST_CHANNELS = 32  # More channels than this are only counted.
_OPTIMIZERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD with a momentum of 0.9"}


def _span(band: list[float | None]) -> str:
    """Returns a range such as "8 to 13". None stands for the edge of the clip."""
    return " to ".join("the clip's edge" if end is None else f"{end:g}" for end in band)


def _channels(names: list[str]) -> str:
    """Returns a number of channels, with their names where those are few and known."""
    is_listed = len(names) <= _MOST_CHANNELS and not names[0].startswith("#")
    return counted(len(names), "channel") + (f" ({', '.join(names)})" if is_listed else "")


def _reference(reference: str | list[str]) -> str:
    names = [reference] if isinstance(reference, str) else reference
    return "the common average" if names == ["average"] else listed(names, most=None)


_Phrases = dict[str, tuple[str, Callable[[Any], str]]]  # for each setting, a phrase and what words one value in it
_NUMBER = "{:g}".format

_STEPS: _Phrases = {
    "reference": ("re-referenced to {}", _reference),
    "notch": ("notch-filtered at {} Hz", _NUMBER),
    "highpass": ("high-pass filtered at {} Hz", _NUMBER),
    "lowpass": ("low-pass filtered at {} Hz", _NUMBER),
    "filter_bank": ("filtered into the bands {} Hz", lambda bands: listed(map(_span, bands), most=None)),
    "resample": ("resampled to {} Hz", _NUMBER),
    "tmin": ("taken from {} s", _NUMBER),
    "tmax": ("taken up to {} s", _NUMBER),
    "baseline": ("corrected by the baseline from {} s", _span),
    "window": ("cut into windows of {} s", _NUMBER),
    "align": ("aligned within each session ({} alignment)", str.capitalize),
}
_FEATURES: _Phrases = {
    "bands": (
        "Features were the differential entropy in the bands {}",
        lambda bands: listed((f"{name} ({_span(band)} Hz)" for name, band in bands.items()), most=None),
    ),
    "features": ("Each channel came with ready features ({})", listed),
    "reject": ("Training windows above {} µV peak to peak were left out", _NUMBER),
}
_OPTIONS: _Phrases = {
    "optimizer": ("{}", _OPTIMIZERS.__getitem__),
    "lr": ("a learning rate of {}", _NUMBER),
    "schedule": ("a {} schedule", str),
    "plateau_patience": ("the rate lowered after {} epochs without a lower loss", _NUMBER),
    "weight_decay": ("a weight decay of {}", _NUMBER),
    "batch_size": ("a batch size of {}", _NUMBER),
    "patience": ("early stopping after {} epochs without a better validation score", _NUMBER),
}


def preprocessing_sentences(trials: pd.DataFrame, sweep: Sweep) -> Iterator[str]:
    """Yields what was done to each task's data. Tasks that were treated alike share their sentences."""
    alike: dict[str, dict[str, None]] = defaultdict(dict)
    for task in sweep.manifest.tasks:
        if task.inputs:
            alike[json.dumps(task.inputs)][task.target] = None
    if not alike and "n_channels" in trials:  # an earlier release stored only their number
        yield f"The models read {_either(sorted(trials['n_channels'].dropna().unique().tolist()), _NUMBER)} channels."
    for key, targets in alike.items():
        inputs = json.loads(key)
        rate = _phrases(inputs, {"sfreq": (", recorded at {} Hz", _NUMBER)})
        yield f"The models read {_either(inputs['channels'], _channels)} of {listed(targets)}{''.join(rate)}."
        if steps := _phrases(inputs, _STEPS):
            text = listed(steps, most=None).replace(" s, taken up to", " s to").replace(" s and taken up to", " s to")
            yield f"The EEG was {text}."
        if any(any(inputs.get(name, ())) for name in ("highpass", "lowpass", "filter_bank")):
            yield "Band edges were those of a 4th-order Butterworth filter, run forwards and backwards."
        yield from (f"{phrase}." for phrase in _phrases(inputs, _FEATURES))


def training_sentences(sweep: Sweep) -> Iterator[str]:
    """Yields the optimiser and its settings for each stage. Networks that were trained alike share a sentence."""
    alike = defaultdict(list)
    for method, stages in sweep.manifest.stages.items():
        for stage, options in stages.items():
            name = sweep.names.method(method) + (f" (stage {stage})" if len(stages) > 1 else "")
            length = "".join(_phrases(options, {"epochs": ("for {} epochs ", _NUMBER)}))
            alike[f"{length}with {listed(_phrases(options, _OPTIONS), most=None)}"].append(name)
    for phrase, names in alike.items():
        yield f"We trained {listed(names, most=None)} {phrase}."


def _phrases(facts: Facts, phrases: _Phrases) -> list[str]:
    """Returns the phrase of each setting that is in use, with its values filled in."""
    found = []
    for name, (phrase, word) in phrases.items():
        values = facts.get(name, [])
        used = [each for each in values if each not in (None, "none", "constant", []) and (each or name == "tmin")]
        if used:
            found.append(phrase.format(_either(used, word)) + (" in some configs" if len(used) < len(values) else ""))
    return found


def _either(values: list[Any], word: Callable[[Any], str]) -> str:
    """Returns a setting's values, as in "16 or 30". Many numbers become a range."""
    if all(isinstance(value, int | float) for value in values):
        values = sorted(values)
        if len(values) > _MOST_VALUES:
            return f"{word(values[0])} to {word(values[-1])}"
    return alternatives(dict.fromkeys(map(word, values)))
