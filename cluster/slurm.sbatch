#!/bin/bash
# Runs a sweep on every node of a Slurm job. Activate the environment that has cate-sweep, then:
#
#     sbatch [Slurm's options] cluster/slurm.sbatch SPACE [options of cate-sweep run]
#     sbatch --nodes=2 --gres=gpu:2 cluster/slurm.sbatch search_spaces/ablation.yaml --data eeg
#
# Change these, and add your --partition, --account or --gres. All but the time are for each node.
#SBATCH --job-name=cate-sweep
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#
# Keep these. Three minutes before the time limit, the sweep stores what it has and goes back into the queue.
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR2@180
#SBATCH --requeue
#SBATCH --open-mode=append

# Any `module load` or `source .venv/bin/activate` goes here.

trap '' USR2  # until the sweep listens for it
exec cate-sweep run --address slurm "$@"
