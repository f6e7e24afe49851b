"""Compiling a function of tensors with Inductor.

For a CPU it becomes a shared library in the cache. A worker loads that in milliseconds, whereas `torch.compile` would
import Inductor and trace the Python again in each process.
"""

import os
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from filelock import FileLock
from torch import Tensor, nn

from cate_sweep.engine.torch_private import load_library, silence_inductor
from cate_sweep.engine.tracing import OperationTrace
from cate_sweep.files import atomic, cache_folder, remove
from cate_sweep.hashing import digest

TensorFunction = Callable[[list[Tensor]], list[Tensor]]

_CPU_SETTINGS = {
    "cpp.threads": 1,  # a core is better spent on another pack
    "realize_opcount_threshold": 8,  # store a GELU, rather than compute it again in each pass of a LayerNorm
    # These only shorten compiling.
    "compile_threads": 1,
    "pattern_matcher": False,
    "cpp.vec_isa_ok": True,
    "cpp_cache_precompile_headers": False,
    "aot_inductor.precompile_headers": False,
    "aot_inductor.compile_wrapper_opt_level": "O0",
}

_loaded: dict[str, TensorFunction | str] = {}  # by cache key: the compiled function, or why there is none


class CompileError(Exception):
    """A function could not be compiled. The message is one line that says why."""


def find_compiler() -> str | None:
    """Returns the path of the C++ compiler, if there is one."""
    return shutil.which(os.environ.get("CXX", "g++"))


def compile_function(function: TensorFunction, example: list[Tensor]) -> TensorFunction:
    """Returns the function compiled for inputs with the example's shapes and strides. It may change the example.

    Raises `CompileError` if there is no C++ compiler or Inductor fails. The process remembers both outcomes.
    """
    if not find_compiler():
        raise CompileError("no C++ compiler was found. Install g++, or name one in CXX")
    key = _cache_key(function, example)
    if key not in _loaded:
        try:
            with warnings.catch_warnings(action="ignore"):
                on_cpu = example[0].device.type == "cpu"
                _loaded[key] = _cached_library(function, example, key) if on_cpu else _just_in_time(function, example)
        except Exception as error:  # Inductor raises errors of many kinds
            _loaded[key] = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0][:300]
    if isinstance(compiled := _loaded[key], str):
        raise CompileError(compiled)
    return compiled


def _cache_key(function: TensorFunction, example: list[Tensor]) -> str:
    """Runs the function once, and returns a hash of its operations, its inputs' layouts and this machine.

    Any edit that changes what a model computes therefore gives a new key.
    """
    with OperationTrace(example) as trace:
        outputs = function(example)
    layouts = [(list(tensor.shape), tensor.stride(), str(tensor.dtype), tensor.device.type) for tensor in example]
    machine = torch.__version__, dict(torch.cpu.get_capabilities())
    return digest(trace.operations, trace.describe(outputs), layouts, machine, _CPU_SETTINGS)


def _cached_library(function: TensorFunction, example: list[Tensor], key: str) -> TensorFunction:
    """Loads the function's CPU library from the cache, after building it if it is missing or damaged."""
    folder = cache_folder("compiled") / key
    with FileLock(folder.with_suffix(".lock")):
        if not _is_intact(folder):
            remove(folder)
            _build_library(function, example, folder)
    return load_library(next(folder.glob("*.so")))


def _build_library(function: TensorFunction, example: list[Tensor], folder: Path) -> None:
    """Compiles the function ahead of time, and writes the shared library and its checksum into `folder`."""
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(folder.with_name("inductor")))
    from torch._inductor import aoti_compile_and_package

    silence_inductor()
    program = torch.export.export(_traced(function, example), tuple(example))
    with tempfile.TemporaryDirectory() as scratch, atomic(folder) as draft:
        package = f"{scratch}/step.pt2"
        aoti_compile_and_package(program, package_path=package, inductor_configs=dict(_CPU_SETTINGS))
        draft.mkdir()
        with zipfile.ZipFile(package) as archive:
            for name in archive.namelist():
                if name.endswith((".so", ".json")):
                    (draft / Path(name).name).write_bytes(archive.read(name))
        (draft / "checksum").write_text(_checksum(draft))


def _just_in_time(function: TensorFunction, example: list[Tensor]) -> TensorFunction:
    """Compiles for a GPU, where building a library would need the CUDA toolkit."""
    compiled = torch.compile(_traced(function, example), dynamic=False, fullgraph=True)
    compiled(*example)  # the first call compiles, and so raises any error here
    return lambda tensors: compiled(*tensors)


def _traced(function: TensorFunction, example: Sequence[Tensor]) -> nn.Module:
    """Returns the function as a graph of plain operations, with `vmap` and the backward pass written out."""
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(lambda *tensors: function(list(tensors)))(*example)


def _is_intact(folder: Path) -> bool:
    """Returns whether a cached library matches its checksum. Loading a damaged one would crash the process."""
    return (folder / "checksum").exists() and (folder / "checksum").read_bytes() == _checksum(folder).encode()


def _checksum(folder: Path) -> str:
    """Returns a hash of the library's files in a folder, without the checksum file itself."""
    return digest({path.name: path.read_bytes() for path in folder.glob("*.*")})
