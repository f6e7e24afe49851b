"""What bfloat16 changes in mean accuracy, beside the spread between seeds.

python -m benchmarks.precision SPACE.yaml [--data DIR] [--set KEY=VALUE]...
"""

import argparse
import tempfile

import pandas as pd

import cate_sweep


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space")
    parser.add_argument("--data")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    arguments = parser.parse_args()
    means = {}
    for dtype in "float32", "bfloat16":
        overrides = ["seeds=[0,1,2,3,4]", "studies={}", *arguments.overrides, f"compute_dtype={dtype}"]
        with tempfile.TemporaryDirectory() as folder:
            trials = cate_sweep.run(arguments.space, data=arguments.data, out=folder, overrides=overrides).trials()
        means[dtype] = 100 * trials.groupby("seed").accuracy.mean()
    print("Mean accuracy (%) of each seed" + ", on simulated data" * bool(trials.simulated.any()))
    print(pd.DataFrame(means).agg(["mean", "std"]).round(2))


if __name__ == "__main__":
    main()
