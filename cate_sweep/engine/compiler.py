"""Compiling a step once for all weights, knobs and nearly all batch sizes, and keeping it on disk.

`torch.compile` would trace the Python again in each process and guard each call. This hands Inductor the traced graph.
"""

import hashlib
import json
import logging
import os
import shutil
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from cate_sweep.files import atomic, cache_folder

log = logging.getLogger(__name__)

_CONFIG = {
    "cpp.threads": 1,  # a core is better spent on another pack
    "compile_threads": 1,
    "size_asserts": False,
    "cpp.vec_isa_ok": True,  # or each process spends seconds on trying the compiler
}


class Compiled(NamedTuple):
    call: Callable[..., Sequence[Tensor]]  # takes the leaves of the function's arguments
    sizes: frozenset[int]  # the smaller batches that it is right for too


def compile_step(function: Callable[..., Tensor], arguments: tuple, batch_axis: int | None) -> Compiled | None:
    """Compiles `function(held, samples, ...)`, and changes the example arguments. None where that cannot be done.

    Without a `batch_axis`, it is only for samples of the example's size.
    """
    if not shutil.which(os.environ.get("CXX", "g++")):
        return None
    leaves, tree = tree_flatten(arguments)

    def flat(*leaves: Tensor) -> list[Tensor]:
        return [function(*tree_unflatten(leaves, tree))]

    try:
        folder = cache_folder("compiled")
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(folder / "inductor"))
        path = folder / f"{_key(flat, leaves)}-{batch_axis}"
        with torch._inductor.config.patch(_CONFIG), warnings.catch_warnings(action="ignore"):
            with FileLock(path.with_suffix(".lock")):
                if not _is_intact(path):
                    _compile(flat, leaves, arguments[1], batch_axis, path)
            artifact = torch._inductor.CompiledArtifact.load(path=str(path), format="binary")
            return Compiled(artifact, frozenset(json.loads(path.with_suffix(".json").read_text())["sizes"]))
    except Exception:
        log.exception("A step could not be compiled, and runs as it is.")
        return None


def _key(function: Callable, leaves: list[Tensor]) -> str:
    """From the traced operations, so that no edit anywhere in a model's code can meet a stale entry."""
    import torch._inductor.config
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(function)(*leaves)
    constants = [getattr(graph, node.target).tolist() for node in graph.graph.find_nodes(op="get_attr")]
    layouts = [(leaf.shape, leaf.stride(), leaf.dtype, leaf.device) for leaf in leaves]
    machine = torch.__version__, sorted(torch.cpu.get_capabilities().items())
    return hashlib.sha256(repr((graph.code, constants, layouts, machine, _CONFIG)).encode()).hexdigest()[:32]


def _is_intact(path: Path) -> bool:
    try:
        return json.loads(path.with_suffix(".json").read_text())["sha256"] == _checksum(path)
    except (OSError, ValueError):
        return False


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _compile(function: Callable, leaves: list[Tensor], samples: Sequence[Tensor], axis: int | None, path: Path) -> None:
    from torch._dynamo.source import ConstantSource
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    shapes = ShapeEnv(duck_shape=False)
    mode = FakeTensorMode(shape_env=shapes, allow_non_fake_inputs=True)
    largest = 2 if axis is None else samples[0].shape[axis]
    symbol = shapes.create_symbol(largest, ConstantSource("n"))
    size: Any = shapes.create_symintnode(symbol, hint=largest)

    def fake(leaf: Tensor) -> Tensor:
        if axis is not None and any(leaf is sample for sample in samples):
            return torch.empty(*leaf.shape[:axis], size, *leaf.shape[axis + 1 :], dtype=leaf.dtype, device=leaf.device)
        return torch.empty_strided(leaf.shape, leaf.stride(), dtype=leaf.dtype, device=leaf.device)

    with mode:
        fakes: list = [fake(leaf) for leaf in leaves]
        graph = make_fx(function)(*fakes)
    with torch._guards.tracing(torch._guards.TracingContext(mode)):
        artifact = torch._inductor.standalone_compile(graph, fakes, dynamic_shapes="from_tracing_context")
    # Tracing and compiling each assume things of the size, and record them as guards.
    conditions = {guard.expr for guard in shapes.guards}
    sizes = [n for n in range(2, largest) if all(condition.xreplace({symbol: n}) for condition in conditions)]
    artifact.save(path=str(path), format="binary")
    with atomic(path.with_suffix(".json")) as draft:
        draft.write_text(json.dumps({"sizes": sizes, "sha256": _checksum(path)}))
