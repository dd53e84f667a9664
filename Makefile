PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip --quiet --disable-pip-version-check

.PHONY: demo test test-unit lint test-releases test-system bench generate lock

demo: .venv/.runtime  ## A bundled cluster, as points and as tables: no Slurm, GPU or database needed
	$(BIN)/cluster-exporter --demo --once | grep -E '^(ncpus_allocated|utilization|room_temperature),'
	@echo
	$(BIN)/cluster-exporter --demo status

test: .venv/.dev  ## All tests; the servers that they need are unpacked into .servers/
	@$(BIN)/python -m compileall -q exporter
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

test-unit: .venv/.dev  ## The tests that need no real server; most of them wait, so more run at once
	@$(BIN)/python -m compileall -q exporter
	$(BIN)/pytest -n 6 --dist worksteal -m "not server and not releases and not system" $(ARGS)

lint: .venv/.dev  ## ruff, mypy and the import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-releases: .venv/.dev  ## Slurm 22.05, 24.11 and 26.05, live; needs root
	$(BIN)/pytest -m releases $(ARGS)

test-system: .venv/.dev  ## The units under systemd, the image and the installs; needs root
	$(BIN)/pytest -m system $(ARGS)

bench: .venv/.dev  ## All benchmarks, or some: make bench ONLY="slurm gpu"
	$(BIN)/python -m compileall -q exporter # as an install does
	$(BIN)/python -m tests.benchmarks $(ONLY)

generate: .venv/.dev  ## Write the references and the dashboards from their declarations
	$(BIN)/python -m tools

lock: .venv/.dev  ## Pin what pyproject.toml asks for in requirements-dev.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --custom-compile-command "make lock" \
		pyproject.toml --group dev --output-file requirements-dev.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml requirements-dev.txt | $(BIN)/pip
	$(PIP) install --constraint requirements-dev.txt --editable .
	@touch $@

.venv/.dev: .venv/.runtime
	$(PIP) install --requirement requirements-dev.txt
	@touch $@
