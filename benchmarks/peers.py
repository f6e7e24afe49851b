"""What one would write without cate-sweep: the literal model in plain PyTorch, one Ray Tune trial each."""

import tempfile
import time
from collections import Counter
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import literal_cate as literal


@dataclass(frozen=True)
class Peer:
    name: str
    careful: bool = True  # data on the device, views in PyTorch, fused Adam, each pre-training once
    mixed: bool = False
    graphed: bool = False

    def pretrain(self, config, x, device):
        """Yields the weights after each epoch."""
        network = literal.extractor(x[0].size, config.d_model).to(device)
        wtrm_view = literal.haar_view if self.careful else literal.wtrm_view

        def encode(view):
            with self._precision(device):
                return network(view)

        def loss(x):
            nerm = x if config.variant == "no_nerm" else literal.nerm_view(x, config)
            wtrm = x if config.variant == "no_wtrm" else wtrm_view(x, config)
            return literal.pretraining_loss(encode, (nerm, wtrm), config)

        optimiser = self._adam(network, config.pretrain_lr, config, device)
        for _ in self._epochs(loss, optimiser, [x], config.pretrain_epochs, config.pretrain_batch_size, device):
            yield network.state_dict()

    def finetune(self, config, weights, data, device):
        """Yields the test accuracy after each epoch, which cate-sweep also stores."""
        x, y, x_test, y_test = data
        model = literal.Classifier(x[0].size, y.max() + 1, config).to(device)
        for encoder in model.encoders.values() if weights else ():
            encoder.extractor.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        x_test, y_test = torch.tensor(x_test, device=device), torch.tensor(y_test, device=device)

        def loss(x, y):
            with self._precision(device):
                return F.cross_entropy(model(x), y)

        optimiser = self._adam(model, config.lr, config, device)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=5)
        for total in self._epochs(loss, optimiser, [x, y], config.epochs, config.batch_size, device, clip=True):
            plateau.step(total)
            with torch.no_grad(), self._precision(device):
                accuracy = (model.eval()(x_test).argmax(1) == y_test).float().mean().item()
            model.train()
            yield accuracy

    def _precision(self, device):
        return torch.autocast(device, torch.bfloat16, enabled=self.mixed, cache_enabled=not self.graphed)

    def _adam(self, model, lr, config, device):
        lr = torch.tensor(lr, device=device) if self.graphed else lr
        options = {"fused": True, "capturable": self.graphed} if self.careful else {}
        return torch.optim.Adam(model.parameters(), lr, weight_decay=config.weight_decay, **options)

    def _epochs(self, loss_of, optimiser, arrays, epochs, batch_size, device, clip=False):
        tensors = [torch.tensor(array, device=device if self.careful else "cpu") for array in arrays]
        total = torch.zeros((), device=device)

        def step(*batch):
            optimiser.zero_grad()
            loss = loss_of(*batch)
            loss.backward()
            if clip:
                torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0, foreach=self.careful or None)
            optimiser.step()
            return loss.detach()

        step = replayed(step) if self.graphed else step
        for _ in range(epochs):
            if self.careful:
                order = torch.randperm(len(tensors[0]), device=device).split(batch_size)
                batches = ([tensor[rows] for tensor in tensors] for rows in order)
            else:
                batches = DataLoader(TensorDataset(*tensors), batch_size, shuffle=True)
            total.zero_()
            for batch in batches:
                total += step(*(tensor.to(device) for tensor in batch))
            yield total.item()


def replayed(step):
    """Records the step as a CUDA graph for each batch size, after two calls to warm up, as PyTorch's manual does."""
    stream, calls, graphs = torch.cuda.Stream(), Counter(), {}

    def call(*batch):
        calls[size := len(batch[0])] += 1
        if calls[size] <= 2:
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                loss = step(*batch)
            torch.cuda.current_stream().wait_stream(stream)
            return loss
        if size not in graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in batch]
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                graphs[size] = graph, inputs, step(*inputs)
        graph, inputs, loss = graphs[size]
        for recorded, given in zip(inputs, batch, strict=True):
            recorded.copy_(given)
        graph.replay()
        return loss

    return call


def tune_over(function, n_jobs, processes, device, **shared):
    """`function(job, **shared)` for each job's number, that many at once. Returns their results in order."""
    import ray
    from ray import tune

    have = ray.cluster_resources()
    threads = max(1, int(have["CPU"] // processes))

    def trainable(config, **shared):
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        return {"result": [function(config["job"], **shared)]}

    resources = {
        "cpu": min(threads, have["CPU"] / processes),
        "gpu": have["GPU"] / processes if device == "cuda" else 0,
    }
    with tempfile.TemporaryDirectory() as folder:
        grid = tune.Tuner(
            tune.with_resources(tune.with_parameters(trainable, **shared), resources),
            param_space={"job": tune.grid_search(range(n_jobs))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        if grid.errors:
            raise grid.errors[0]
        return [result.metrics["result"][0] for result in sorted(grid, key=lambda result: result.config["job"])]


def seconds_per_epoch(epochs, until):
    """The mean over the epochs that end before a time of day, after one to warm up."""
    next(epochs)
    start, count = time.time(), 0
    for _ in epochs:
        count += 1
        if time.time() > until:
            break
    return (time.time() - start) / count
