"""Sweeps of classical configs on Kalunga2016, beside MOABB's within-session evaluation of the same pipelines.

    python -m benchmarks.classical data/kalunga [--case pipelines|bands]

Each side is timed from its command's start to its results on disk, with all cores and without a cache. MOABB contacts
its data host even when the files are present, so it runs under `unshare`, without a network.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

SPACE = Path(__file__).parents[1] / "search_spaces" / "kalunga.yaml"
METHODS = ["tangent_space", "mdm"]


def bank(half_width: float) -> list[list[float]]:
    return [[hertz - half_width, hertz + half_width] for hertz in (13, 17, 21)]


# The 20 configs of the first grid have steps in common. The 10 of the second share only their covariances.
GRIDS = {
    "pipelines": {
        "filter_bank": [bank(0.5)],
        "method": METHODS,
        "covariance": ["oas", "lwf"],
        "metric": ["riemann", "logeuclid"],
        "C": [0.1, 1.0, 10.0, 100.0],
    },
    "bands": {
        "filter_bank": [bank(half_width) for half_width in (0.25, 0.5, 0.75, 1, 1.5)],
        "method": METHODS,
        "covariance": ["oas"],
        "metric": ["riemann"],
        "C": [1.0],
    },
}


def moabb_pipelines(grid: dict) -> dict:
    from moabb.pipelines import ExtendedSSVEPSignal
    from pyriemann.classification import MDM
    from pyriemann.estimation import Covariances
    from pyriemann.tangentspace import TangentSpace
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    pipelines = {}
    for covariance, metric in product(grid["covariance"], grid["metric"]):
        start = ExtendedSSVEPSignal(), Covariances(covariance)
        pipelines[f"mdm {covariance} {metric}"] = make_pipeline(*start, MDM(metric))
        for C in grid["C"]:
            name = f"tangent_space {covariance} {metric} {C}"
            pipelines[name] = make_pipeline(*start, TangentSpace(metric), LogisticRegression(alpha=1 / C))
    return pipelines


def run_moabb(data: Path, grid: dict, out: Path) -> None:
    import pandas as pd
    from moabb.datasets import Kalunga2016
    from moabb.evaluations import WithinSessionEvaluation
    from moabb.paradigms import FilterBankSSVEP

    from search_spaces.kalunga import read_run, runs_in

    def sessions(_: object, subject: int) -> dict:
        runs = [read_run(path) for path in runs_in(data) if path.parent.name == f"subject{subject:02}"]
        for raw in runs:
            raw.annotations.rename({"13Hz": "13", "17Hz": "17", "21Hz": "21"})
        return {"0": {str(place): raw for place, raw in enumerate(runs)}}

    class AllBands(FilterBankSSVEP):
        """MOABB 1.7.2's evaluation asks for only the first band of a filter bank. This paradigm gives it all."""

        def get_data(self, *args: object, **options: object) -> tuple:
            return super().get_data(*args, **options | {"process_pipelines": None})

    Kalunga2016.nemar_id = None
    Kalunga2016._get_single_subject_data = sessions
    results = []
    for filters in grid["filter_bank"]:
        paradigm = AllBands(filters=filters, n_classes=4)
        options = {"random_state": 0, "n_jobs": len(os.sched_getaffinity(0)), "overwrite": True, "hdf5_path": str(out)}
        results.append(WithinSessionEvaluation(paradigm, [Kalunga2016()], **options).process(moabb_pipelines(grid)))
    pd.concat(results)[["subject", "pipeline", "score"]].to_csv(out / "scores.csv")


def timed(command: list, folder: Path) -> float:
    """Runs a command whose caches and settings all lie in a new folder."""
    folder.mkdir()
    private = {name: str(folder) for name in ("CATE_SWEEP_CACHE", "MNE_DATA", "_MNE_FAKE_HOME_DIR")}
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=os.environ | private, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def compare(data: Path, case: str, folder: Path) -> None:
    import pandas as pd

    out = folder / "results"
    changes = [f"datasets.kalunga.folder={data}", f"studies={json.dumps({'grid': GRIDS[case]})}", "published=[]"]
    command = [sys.executable, "-m", "cate_sweep", "run", SPACE, "--out", out, *(f"--set={each}" for each in changes)]
    ours = timed(command, folder / "ours")
    sealed = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __spec__.name]
    theirs = timed([*sealed, data, "--case", case, "--as-moabb", folder / "moabb"], folder / "moabb")
    trials, scores = pd.read_parquet(out / "trials.parquet"), pd.read_csv(folder / "moabb" / "scores.csv")
    assert len(trials) == 5 * len(scores)  # MOABB stores the mean of the five folds
    print(f"{case}: {len(trials):,} fits. MOABB {theirs:.1f} s, cate-sweep {ours:.1f} s: {theirs / ours:.1f}x")
    print(f"  mean accuracy, on other random folds: MOABB {scores.score.mean():.2%}, ours {trials.accuracy.mean():.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a clone of the dataset's repository")
    parser.add_argument("--case", choices=GRIDS, help="by default, both")
    parser.add_argument("--as-moabb", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_moabb:
        run_moabb(arguments.data, GRIDS[arguments.case], arguments.as_moabb)
        return
    for case in [arguments.case] if arguments.case else GRIDS:
        with tempfile.TemporaryDirectory() as folder:
            compare(arguments.data.resolve(), case, Path(folder))


if __name__ == "__main__":
    main()
