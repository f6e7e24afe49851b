PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/.ready
CLUSTER_TESTS = tests/cluster/test_lab.py tests/cluster/test_slurm_lab.py

.PHONY: demo test test-slow test-cluster lint bench bench-full

demo: $(READY)
	$(BIN)/cate-sweep run search_spaces/ablation.yaml --demo
	$(BIN)/cate-sweep summarize results/ablation-demo --study components

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile

test-slow: $(READY)-slow
	$(BIN)/pytest -m slow $(addprefix --ignore ,$(CLUSTER_TESTS))

test-cluster: $(READY)-slow
	$(BIN)/pytest -m slow -s $(CLUSTER_TESTS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/python -m benchmarks.ablation

bench-full: $(READY)
	$(BIN)/python -m benchmarks.ablation --size full

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

$(READY)-slow: $(READY)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev,slow-tests]'
	touch $@
