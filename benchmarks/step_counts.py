"""Counts the operations of a stacked step, and the bytes that they read and write. It needs no GPU.

python -m benchmarks.step_counts
"""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from cate_sweep import Context, Shape
from cate_sweep.engine.pack import Data, Member, Options
from cate_sweep.engine.torch_private import DispatchMode
from cate_sweep.engine.training import Trainer
from cate_sweep.methods.cate import Cate

VIEWS = {"_unsafe_view", "squeeze_", "empty", "empty_like", "new_empty", "empty_strided"}  # these launch no kernel


def size(*values):
    """Counts a broadcast tensor's numbers once."""
    tensors = [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    return sum(min(tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()) for tensor in tensors)


class Counter(DispatchMode):
    operations = moved = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        name = function.overloadpacket.__name__
        if not function.is_view and name not in VIEWS:
            self.operations += 1
            if name == "_fused_adam_":  # it reads four lists of tensors, and writes three of them
                self.moved += 7 * size(args[0])
            elif name == "index_select":
                self.moved += 2 * size(result)
            else:  # a copy does not read what it overwrites
                self.moved += size(args[name == "copy_" :], kwargs, result)
        return result


def count(stage, members=8):
    """Returns the operations of one step in bfloat16 on SEED's features, and the bytes for each member."""
    x = np.zeros((stage.batch_size, 62, 5), np.float32)
    data = Data(Shape((62, 5), 3), x, np.zeros(len(x), int), (len(x),))
    trainer = Trainer([Member(stage, data)] * members, 0, Options("cpu", "bfloat16", stacked=True))
    (step,) = trainer._epoch(0)
    with Counter() as counter:
        trainer._stacks[0].step(*step.inputs)
    return counter.operations, counter.moved / members


if __name__ == "__main__":
    print("| Stage | Operations | MB a member |\n|---|--:|--:|")
    for stage in Cate().stages(Context(has_source=True, has_domains=False)):
        operations, moved = count(stage)
        print(f"| {stage.name} | {operations} | {moved / 1e6:.0f} |")
