"""CATE's ablation on simulated full-size corpora: cate-sweep beside its peers, in one run.

python -m benchmarks.ablation [--size short|task|full] [--set KEY=VALUE]... [--estimate]
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path

import ray.cloudpickle
import torch

from benchmarks import literal_cate, peers
from benchmarks.peers import Peer, seconds_per_epoch, tune_over
from cate_sweep import Results, data
from cate_sweep.execution.ray_tune import session
from cate_sweep.files import cache_folder
from cate_sweep.planning.plan import Plan
from cate_sweep.space import load_space

SPACE = Path(__file__).parents[1] / "search_spaces" / "ablation.yaml"
ONE_TASK = "tasks=[{source: seed-v, target: seed-iv, classes: [negative, neutral, positive, fear]}]"
SIZES = {"short": [ONE_TASK, "params.pretrain_epochs=80", "subjects=[1,2,3,4,5,6]"], "task": [ONE_TASK], "full": []}
SAMPLE_SECONDS = 4

for module in literal_cate, peers:
    ray.cloudpickle.register_pickle_by_value(module)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="short")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    parser.add_argument("--estimate", action="store_true", help="extrapolate the careful peer too")
    arguments = parser.parse_args()
    overrides = [f"data={simulated_corpora()}", *SIZES[arguments.size], *arguments.overrides]
    plan = Plan(load_space(SPACE, overrides=overrides), "float32")
    device = "cuda" if torch.cuda.is_available() and plan.space.device != "cpu" else "cpu"
    steps = Counter()
    for stage_run in plan.stage_runs.values():
        steps[stage_run.stage.name] += stage_run.steps

    ours, trials = time_ours(overrides)
    dtype = trials.compute_dtype[0]
    with redirect_stdout(sys.stderr):
        theirs = time_peers(plan, device, arguments.estimate, dtype == "bfloat16")
    careful = next(iter(theirs.values()))[0]
    print(f"{len(trials):,} trials, {steps['pretrain']:,} pre-training and {steps['finetune']:,} fine-tuning steps;")
    print(f"simulated data; {trials.device[0]}, {os.cpu_count()} cores, {dtype}\n")
    print("| | Seconds | Against careful | Mean accuracy (simulated) |\n|---|--:|--:|--:|")
    for name, (seconds, accuracy) in (theirs | ours | {"floor": (floor(plan, device, dtype), None)}).items():
        print(f"| {name} | {seconds:,.1f} | {careful / seconds:.2f}x | {f'{accuracy:.3f}' if accuracy else ''} |")


def simulated_corpora():
    folder = cache_folder("benchmark")
    if not (done := folder / "complete").exists():
        data.simulate(folder, ["seed", "seed-iv", "seed-v"])
        done.touch()
    return folder


def run_ours(overrides, out, **environment):
    """Seconds from the command's start to Parquet on disk."""
    command = ["-m", "cate_sweep", "run", SPACE, "--out", out, *(f"--set={text}" for text in overrides)]
    start = time.perf_counter()
    subprocess.run([sys.executable, *command], env=os.environ | environment, check=True)
    return time.perf_counter() - start


def time_ours(overrides):
    times = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, out in ("cold", "cold"), ("warm", "warm"), ("nothing to do", "warm"):
            seconds = run_ours(overrides, f"{scratch}/{out}", CATE_SWEEP_CACHE=f"{scratch}/cache")
            trials = Results(f"{scratch}/{out}").trials()
            times[f"cate-sweep, {name}"] = seconds, trials.accuracy.mean()
            print(f"cate-sweep, {name}: {seconds:.1f} s", file=sys.stderr)
    return times, trials


def careful_peer(has_bfloat16):
    return Peer("careful, mixed precision", mixed=True) if has_bfloat16 else Peer("careful, float32")


def time_peers(plan, device, estimate, has_bfloat16):
    """The first is the careful peer at cate-sweep's own precision, to which all ratios refer."""
    careful = careful_peer(has_bfloat16)
    others = [Peer("plain", careful=False), *([careful_peer(False)] if has_bfloat16 else [])]
    others += [Peer("careful, mixed precision, CUDA graphs", mixed=True, graphed=True)] * (device == "cuda")
    cores = os.cpu_count()
    choices = {max(1, cores // share) for share in ((1, 2) if device == "cpu" else (1, 2, 4))}
    best = extrapolate([careful, *others], plan, choices, device)
    times = {f"{peer.name}, {count} at once (extrapolated)": (seconds, None) for peer, (seconds, count) in best.items()}
    print(times, file=sys.stderr)
    if estimate:
        return times
    return {f"{careful.name}, {best[careful][1]} at once": run_whole(careful, plan, best[careful][1], device)} | times


def extrapolate(candidates, plan, choices, device):
    """Each peer's seconds with its best number of processes, and that number."""
    start = time.perf_counter()
    with session.embedded():
        start_up = time.perf_counter() - start
        samples = {processes: sample(candidates, plan, processes, device) for processes in choices}
    return {peer: min((start_up + totals[peer], count) for count, totals in samples.items()) for peer in candidates}


def arrays_of(split):
    x, _, x_test = split.samples()
    return x, split.labels(split.train).astype(int), x_test, split.labels(split.test).astype(int)


def sample(candidates, plan, processes, device):
    """Each peer's total, from all processes training the same stage for a few seconds, by the clock."""
    trial = next(iter(plan.trials.values()))
    config = trial.config.method.model_copy(update={"pretrain_epochs": 10**6, "epochs": 10**6})
    source, target = trial.split.source.samples()[:2560], arrays_of(trial.split)
    begin = time.time() + (8 if device == "cpu" else 20)  # once all have started

    def job(_):
        seconds = []
        for peer in candidates:
            for epochs in peer.pretrain(config, source, device), peer.finetune(config, None, target, device):
                time.sleep(max(0, begin + len(seconds) * SAMPLE_SECONDS - time.time()))
                seconds.append(seconds_per_epoch(epochs, begin + (len(seconds) + 1) * SAMPLE_SECONDS))
        return seconds

    epochs = torch.tensor(tune_over(job, processes, processes, device)).mean(0).view(-1, 2)
    costs, totals = plan.costs, {}
    for peer, (pretraining, finetuning) in zip(candidates, epochs.tolist(), strict=True):
        everything = [stage_run for each in plan.trials.values() for stage_run in each.last.chain]
        seconds = Counter()
        for stage_run in plan.stage_runs.values() if peer.careful else everything:
            if stage_run.is_last:  # a model with one branch costs less
                share = costs.of(stage_run).products / costs.of(trial.last).products
                seconds[True] += stage_run.stage.epochs * finetuning * share * stage_run.domains[0] / len(target[0])
            else:
                seconds[False] += stage_run.stage.epochs * pretraining * stage_run.domains[0] / len(source)
        counts = Counter(stage_run.is_last for stage_run in plan.stage_runs.values())
        totals[peer] = sum(total / min(processes, counts[stage]) for stage, total in seconds.items())
    return totals


def run_whole(peer, plan, processes, device):
    """Its data is made beforehand and for free, and it stores nothing."""
    trials = list({trial.last.id: trial for trial in plan.trials.values()}.values())
    first = {trial.last.parent.id: trial for trial in trials if trial.last.parent}
    sources = {source.fingerprint: source.samples() for source in {trial.split.source for trial in first.values()}}
    targets = {split.fingerprint: arrays_of(split) for split in {trial.split for trial in trials}}
    early = [(trial.config.method, trial.split.source.fingerprint) for trial in first.values()]
    late = [
        (trial.config.method, trial.split.fingerprint, trial.last.parent and trial.last.parent.id) for trial in trials
    ]

    def pretrain(job, sources):
        *_, weights = peer.pretrain(early[job][0], sources[early[job][1]], device)
        return {name: weight.numpy(force=True) for name, weight in weights.items()}

    def finetune(job, targets, weights):
        config, target, parent = late[job]
        return list(peer.finetune(config, ray.get(weights[parent]) if parent else None, targets[target], device))[-1]

    start = time.perf_counter()
    with session.embedded():
        weights = tune_over(pretrain, len(early), min(processes, len(early)), device, sources=sources) if early else []
        weights = dict(zip(first, map(ray.put, weights), strict=True))
        accuracies = tune_over(finetune, len(late), min(processes, len(late)), device, targets=targets, weights=weights)
    return time.perf_counter() - start, sum(accuracies) / len(accuracies)


def floor(plan, device, dtype):
    """Each step's products at the device's peak, or Adam's seven passes over its weights, whichever takes longer."""

    def best_seconds(function):
        times = []
        for _ in range(12):
            start = time.perf_counter()
            function().view(-1)[0].item()
            times.append(time.perf_counter() - start)
        return min(times)

    side = 8192 if device == "cuda" else 1536
    matrix = torch.ones(side, side, device=device, dtype=getattr(torch, dtype))
    values = torch.ones(2**28 if device == "cuda" else 2**21, device=device)  # a CPU holds a model in its cache
    per_product = best_seconds(lambda: matrix @ matrix) / side**3
    per_value = best_seconds(lambda: values.mul_(1)) / (2 * len(values))
    costs = plan.costs
    return math.fsum(
        each.steps * max(3 * costs.of(each).products * per_product, 7 * costs.of(each).weights * per_value)
        for each in plan.stage_runs.values()
    )


if __name__ == "__main__":
    main()
