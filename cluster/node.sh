#!/bin/bash
# What `ray up` runs on each machine: install [PACKAGE]..., head [OPTION]... or worker [OPTION]...
set -euo pipefail

PYTHON=3.14.8  # Ray needs the same patch release everywhere. constraints.txt pins the libraries.
UV=0.14.1
ROOT=~/.cate-sweep

export PATH=$ROOT/venv/bin:$PATH
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=disabled  # or the head reports that it sends no reports
ulimit -Sn hard

role=$1
shift
case $role in
  install)
    cd $ROOT
    [ -x uv-$UV/bin/uv ] || python3 -m pip install --quiet --target uv-$UV uv==$UV
    [ "$(venv/bin/python -V 2>&1)" = "Python $PYTHON" ] || uv-$UV/bin/uv venv --clear --python $PYTHON venv
    uv-$UV/bin/uv pip install --python venv --constraint source/constraints.txt --compile-bytecode \
      --reinstall-package cate-sweep ./source 'ray[default]' "$@"
    # `ray attach`, `ray exec` and `ray down` look for their programs in a login shell.
    line='export PATH=~/.cate-sweep/venv/bin:$PATH'
    grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >> ~/.bashrc
    ;;
  head)
    ray stop
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml "$@"
    ;;
  worker)
    ray stop
    ray start --address="$RAY_HEAD_IP:6379" "$@"
    ;;
esac
