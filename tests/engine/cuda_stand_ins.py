"""CUDA's streams and graphs, imitated on a CPU.

As on a GPU, a graph holds operations and the tensors that they touch, recording changes nothing, a replay runs none of
the Python, and reading a value while recording is an error.
"""

import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import Mock

import torch
from torch.utils._pytree import tree_leaves

from cate_sweep.engine.torch_private import DispatchMode

WAITING = torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def address(tensor):
    return tensor.untyped_storage().data_ptr()


class Graph:
    def __init__(self):
        self.operations, self.replays, self.pool = [], 0, None

    def replay(self):
        self.replays += 1
        with torch.no_grad():
            for function, args, kwargs, outputs in self.operations:
                for output, value in zip(outputs, tensors_in(function(*args, **kwargs)), strict=True):
                    if address(output) != address(value):
                        output.copy_(value)


class Capture(DispatchMode):
    def __init__(self, graph):
        super().__init__()
        self.graph, self.before, self.made = graph, {}, set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in WAITING:
            raise RuntimeError("operation not permitted when stream is capturing")
        for tensor in tensors_in(args, kwargs):
            if address(tensor) not in self.made and address(tensor) not in self.before:
                self.before[address(tensor)] = tensor.untyped_storage(), tensor.untyped_storage().clone()
        result = function(*args, **kwargs or {})
        self.made |= set(map(address, tensors_in(result)))
        if not function.is_view and torch.Tag.inplace_view not in function.tags:
            self.graph.operations.append((function, args, kwargs or {}, tensors_in(result)))
        return result


class WarnOfWaiting(DispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in WAITING:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return function(*args, **kwargs or {})


def install(monkeypatch):
    graphs, debugging = [], ExitStack()

    @contextmanager
    def record(graph, pool, stream, capture_error_mode):
        graph.pool = pool
        capture = Capture(graph)
        try:
            with capture:
                yield
        finally:
            for storage, before in capture.before.values():
                storage.copy_(before)
        graphs.append(graph)

    def set_sync_debug_mode(mode):
        debugging.enter_context(WarnOfWaiting()) if mode else debugging.close()

    stream = Mock(spec=["wait_stream"], wait_stream=lambda other: None)
    stand_ins = {
        "Stream": lambda: stream,
        "current_stream": lambda: stream,
        "stream": nullcontext,
        "graph_pool_handle": object,
        "CUDAGraph": Graph,
        "graph": record,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": set_sync_debug_mode,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return graphs
