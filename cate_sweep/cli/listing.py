"""The methods and protocols, with their parameters, as text."""

import json
from typing import Literal, get_args, get_origin

from cate_sweep.methods import BUILT_IN, find_method
from cate_sweep.preprocessing import Preprocessing
from cate_sweep.protocols import PROTOCOLS
from cate_sweep.schema import Schema


def list_parameters(method: str | None = None) -> str:
    """Returns the parameters of one method or, by default, of all built-in methods, protocols and preprocessing."""
    entries: dict[str, type[Schema]] = {name: find_method(name) for name in ([method] if method else BUILT_IN)}
    if not method:
        entries |= {f"protocol {name}": protocol for name, protocol in PROTOCOLS.items()}
        entries["preprocessing"] = Preprocessing
    return "\n\n".join(_entry(name, schema) for name, schema in entries.items())


def _entry(title: str, schema: type[Schema]) -> str:
    """Returns a heading with the schema's summary, and a line for each parameter with its default and choices."""
    about = (schema.__doc__ or "").strip().partition("\n")[0]
    lines = [f"{title}: {about}" if about else title]
    width = max(map(len, schema.model_fields), default=0) + 2
    for name, field in schema.model_fields.items():
        default = "(required)" if field.is_required() else json.dumps(field.default, default=str).strip('"')
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        others = ", ".join(str(choice) for choice in choices if choice != field.default)
        lines.append(f"  {name:<{width}}{default:<12}{others and f' or {others}'}".rstrip())
    return "\n".join(lines)
