"""Finds the way on when a method, a protocol and the data do not go together.

Neither a method nor a protocol can tell what the other needs. So each change that is offered has been planned first.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from cate_sweep.errors import InputError, Mismatch
from cate_sweep.methods import short_name
from cate_sweep.planning.config import schema_of
from cate_sweep.preprocessing.parameters import Preprocessing
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.space import Space
from cate_sweep.space.studies import Search, Study, swept_in

_PLAIN_METHODS = {"features": "linear", "raw": "eegnet"}  # by signal; these need no source and no second subject
_OTHER_VALIDATION = (("validation_split", "clips"),), (("validation", 0), ("epoch_selection", "last"))
_PLAIN_PROTOCOL = "within-session"


@dataclass(frozen=True)
class _Change:
    """Another protocol, other validation, a plain method in place of some, or several of these together."""

    protocol: str | None = None
    params: tuple[tuple[str, Any], ...] = ()
    replaced: tuple[tuple[str, str], ...] = ()

    def extended(self, space: Space, error: Mismatch) -> Iterator[Self]:
        """Yields each change that goes one step further, after this one was refused with `error`."""
        if not (self.protocol or self.params):
            yield from (replace(self, protocol=name) for name in PROTOCOLS if name != space.protocol)
        if not self.params:
            fields = PROTOCOLS[self.protocol or space.protocol].model_fields
            yield from (replace(self, params=each) for each in _OTHER_VALIDATION if each[0][0] in fields)
        if error.method and error.method not in dict(self.replaced):
            yield replace(self, replaced=(*self.replaced, (error.method, _PLAIN_METHODS[error.signal])))

    def applied(self, space: Space) -> tuple[Space, list[str]]:
        """Returns the changed space, and the names that it has lost because nothing in it takes them any more."""
        protocol = self.protocol or space.protocol
        space = space.with_methods(lambda name: dict(self.replaced).get(name, name))
        space = space.model_copy(update={"protocol": protocol, "method": list(dict.fromkeys(space.method))})
        schemas = [schema_of(name, space) for name in space.method_names]
        swept = (name for study in space.studies.values() for name in swept_in(study))
        lost = [name for name in (*space.params, *swept) if name != "method" and not any(s.find(name) for s in schemas)]
        keys = [key for task in space.tasks for key in PROTOCOLS[protocol].foreign_keys(task)]
        changes = {
            "params": {name: value for name, value in space.params.items() if name not in lost} | dict(self.params),
            "studies": {name: _without(study, lost) for name, study in space.studies.items()},
            "tasks": [task.model_copy(update=dict.fromkeys(keys)) for task in space.tasks],
            "seeds": space.seeds[:1],
        }
        return space.model_copy(update=changes), list(dict.fromkeys([*lost, *keys]))

    def describe(self, lost: list[str]) -> str:
        """Returns the change as instructions, such as "set protocol: cross-subject; remove 'shuffle'"."""
        steps = [f"set protocol: {self.protocol}"] if self.protocol else []
        steps += [f"replace the method {short_name(name)} with {plain}" for name, plain in self.replaced]
        if self.params:
            steps.append(f"add {' and '.join(f'{name}: {value}' for name, value in self.params)} to params")
        if lost:
            steps.append(f"remove {', '.join(map(repr, lost))}")
        return "; ".join(steps)


def ways_on(space: Space, error: Mismatch, plan: Callable[[Space], object]) -> str:
    """Returns the lines that follow a refusal: each smallest change after which `plan` accepts the search space.

    If there is none, they say what stands in the way of the plainest protocol, unless the refusal was that itself.
    """
    refused, tried, obstacle = {_Change(): error}, set(), ""
    while refused:
        changes = [new for change, why in refused.items() for new in change.extended(space, why)]
        refused, accepted = {}, []
        for change in changes:
            if change in tried:
                continue
            tried.add(change)
            changed, lost = change.applied(space)
            try:
                with _quiet():
                    plan(changed)
                accepted.append((len(lost), f"\n  - {change.describe(lost)}"))
            except InputError as refusal:
                if isinstance(refusal, Mismatch):
                    refused[change] = refusal
                if change == _Change(_PLAIN_PROTOCOL) and str(refusal) != str(error):
                    obstacle = f"\nThe plainest protocol, {_PLAIN_PROTOCOL}, stops too: {refusal}"
        if accepted:
            lines = [line for n_lost, line in accepted if n_lost == min(accepted)[0]]
            return f"\n{'Any one of these changes' if lines[1:] else 'This change'} would do:{''.join(lines)}"
    return obstacle


def _without(study: Study, names: list[str]) -> Study:
    """Returns a study that does not sweep these names. A grid keeps one preprocessing, since each costs time."""
    kept = {name: values for name, values in swept_in(study).items() if name not in names}
    if isinstance(study, Search):
        return study.model_copy(update={"ranges": kept}) if kept else {}
    return {name: values[:1] if name in Preprocessing.model_fields else values for name, values in kept.items()}


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides the notes on plans that are only tried."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
