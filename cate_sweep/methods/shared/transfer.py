"""The parameters of methods that pre-train on a source corpus and then fine-tune on the target."""

from cate_sweep.methods.method import BatchSize, DropoutRate, Epochs, Positive, Weight, Width
from cate_sweep.methods.network import NetworkMethod


class Transfer(NetworkMethod):
    """The schedule and sizes that CATE and its baselines share. The defaults are those of the CATE paper."""

    pretrain_epochs: Epochs = 200
    pretrain_batch_size: BatchSize = 256
    pretrain_lr: Positive = 5e-4
    epochs: Epochs = 20
    batch_size: BatchSize = 128
    lr: Positive = 5e-4
    weight_decay: Weight = 3e-4
    d_model: Width = 256
    d_hidden: Width = 128
    dropout: DropoutRate = 0.1
