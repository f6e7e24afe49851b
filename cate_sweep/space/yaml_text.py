"""Reads YAML as people mean it: `1e-3` is a number, `no` and `01` are text, and a repeated key is an error."""

import re
from typing import Any

import yaml

from cate_sweep.errors import InputError

MAX_VALUES = 1_000_000  # counting each use of an alias

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    """A safe loader that recognises only the scalars in `_SCALARS`, and refuses a repeated key."""

    yaml_implicit_resolvers: dict = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if (text := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{text}' is given twice", problem_mark=key.start_mark)
            seen.add(text)
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes text that either this reader or a YAML 1.1 reader would take for something else."""


for _tag, _pattern in _SCALARS.items():
    for _side in _Loader, _Dumper:
        _side.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def parse(text: str | bytes, where: object) -> Any:
    """Returns the values in a YAML text. `where` names the text in the message of any `InputError`."""
    try:
        if _is_too_large(yaml.compose(text, _Loader)):
            raise InputError(f"{where} holds over {MAX_VALUES:,} values, counting aliases. Shorten it.")
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "Correct the YAML there."
        if "\\t" in str(error.problem):
            advice = "Indent with spaces, not tabs."
        elif error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
            advice += " The text has no-break spaces, as from a web page. Retype them as plain ones."
        raise InputError(f"{where}{line}: {error.problem}. {advice}") from None
    except yaml.YAMLError:
        raise InputError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError, KeyError, AttributeError:
        raise InputError(f"{where} has a value that does not fit its !! tag. Remove the tag.") from None
    except RecursionError:
        raise InputError(f"{where} is nested too deeply to be a search space.") from None


def dump(document: object, width: int = 120) -> str:
    """Returns values as YAML text that `parse` reads back unchanged."""
    return yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=width
    )


def _is_too_large(root: yaml.Node | None) -> bool:
    """Whether a document would hold more than `MAX_VALUES` values once its aliases are expanded."""
    waiting = [root]
    for count, node in enumerate(waiting):
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            waiting += [part for pair in node.value for part in pair]
        if max(count, len(waiting)) > MAX_VALUES:
            return True
    return False
