# Each target sets up what it needs, in .venv. Choose the interpreter with `make PYTHON=python3.13 ...`.
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11 python3.14 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Start-up is most of a small run, and an editable install is not compiled by pip.
COMPILE := $(BIN)/python -m compileall -q bitlogit cli coordinator node proto

# These files record that an install has succeeded.
RUNTIME := .venv/runtime
READY := .venv/ready

.PHONY: setup demo test test-slow test-docs test-install test-docker lint reproduce accuracy speed

setup: $(READY)

$(BIN)/pip:
	$(or $(PYTHON),$(error Python 3.11 or newer is needed. Install it, or pass PYTHON=/path/to/python)) -m venv .venv

$(RUNTIME): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	$(COMPILE)
	touch $@

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	$(COMPILE)
	touch $@ $(RUNTIME)

demo: $(RUNTIME)
	$(BIN)/bitlogit run

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2

test-slow: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2 -m slow

test-docs: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2 -m docs tests/test_docs.py

test-install: $(READY)
	$(BIN)/pytest --quiet --numprocesses 2 -m install tests/deploy

test-docker: $(READY)
	$(BIN)/pytest --quiet -m docker tests/deploy

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python proto/generate.py --check

reproduce: $(READY)
	$(BIN)/python benchmarks/reproduce.py $(ARGS)

accuracy: $(READY)
	$(BIN)/python benchmarks/accuracy.py "$(or $(DATA),$(error Name the folder of tables: make accuracy DATA=FOLDER))" $(ARGS)

speed: $(READY)
	$(BIN)/python -m benchmarks.speed $(ARGS)
