PYTHON ?= python3
DRIVER ?= asyncio
SEEDS ?= 10000
SECONDS_EACH ?= 300
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BIN := .venv/bin

# The tests start hundreds of processes, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test trials model-trial bench twins pins lint install clean
.PHONY: fuzz fuzz-swarm fuzz-others fuzz-hunt fuzz-parsers

demo: .venv/.run
	$(BIN)/moltzap demo --driver $(DRIVER)

install: .venv/.run

# Most tests wait on real timers, so there are more workers than cores.
test: .venv/.dev
	$(BIN)/pytest -n 6 -q

# The slow tests, which `make test` skips. Those that need the release say how to build it.
trials: .venv/.dev
	$(BIN)/pytest -n 3 -q tests/trials

# A real small model under `moltzap run`. It downloads llama.cpp and the model, or says why it skips.
model-trial: .venv/.dev
	tests/trials/real_model/run

# Each part can be run by itself.
fuzz: fuzz-swarm fuzz-others fuzz-hunt fuzz-parsers

fuzz-swarm: .venv/.dev
	$(BIN)/moltzap-sim fuzz --seeds $(SEEDS) --jobs $(JOBS)

fuzz-others: .venv/.dev
	$(BIN)/python -m fuzz.machine
	$(BIN)/python -m fuzz values rules router inbox models daemon edges firewall turns workers --seeds 1000

fuzz-hunt: .venv/.dev
	$(BIN)/python -m fuzz.hunt --jobs $(JOBS)

fuzz-parsers: .venv/.dev
	$(BIN)/python -m pip install -q atheris
	$(BIN)/python -m fuzz.targets --seconds $(SECONDS_EACH) --jobs $(JOBS)

bench: .venv/.run
	@$(BIN)/python -m tests.benchmarks.speed $(BENCH)

# Generates the blocking API from the async one. It needs the dev extra, which `make test` installs.
twins:
	$(BIN)/python -m tests.twins

# Before a release: writes down the public surface that it adds, and a sample of all that it stores.
pins:
	$(BIN)/python -m tests.promises.pin

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("MoltZap needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[trio]'
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ .venv/.run
