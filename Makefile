PYTHON ?= python3
BIN := .venv/bin
BROWSER := tests/tools/grafana/browser
PIP := $(BIN)/pip --quiet --disable-pip-version-check

.PHONY: demo test test-unit lint test-releases test-system test-dashboards pictures bench generate lock

demo: .venv/.runtime  ## A bundled cluster, as points and as tables: no Slurm, GPU or database needed
	$(BIN)/cluster-exporter --demo --once | grep -E '^(ncpus_allocated|utilization|room_temperature),'
	@echo
	$(BIN)/cluster-exporter --demo status

test: .venv/.dev  ## All tests; the servers that they need are unpacked into .servers/
	@$(BIN)/python -m compileall -q exporter
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

test-unit: .venv/.dev  ## The quick tests that need no real server
	@$(BIN)/python -m compileall -q exporter
	$(BIN)/pytest -n 3 --dist worksteal -m "not server and not slow and not releases and not system" $(ARGS)

lint: .venv/.dev  ## ruff, mypy and the import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-releases: .venv/.dev  ## Slurm 22.05, 24.11 and 26.05, live; needs root
	$(BIN)/pytest -m releases $(ARGS)

test-system: .venv/.dev  ## The units under systemd, the image and the installs; needs root
	$(BIN)/pytest -m system $(ARGS)

test-dashboards: .venv/.dev $(BROWSER)/bundle/page.js  ## Draw every dashboard in Chromium; needs Node.js
	$(BIN)/pytest -n 2 --dist loadscope -m dashboards $(BROWSER) $(ARGS)

pictures: .venv/.dev $(BROWSER)/bundle/page.js  ## Draw the dashboards' pictures for the docs
	$(BIN)/python -m tests.tools.grafana.browser.pictures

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

$(BROWSER)/node_modules/.package-lock.json: $(BROWSER)/package-lock.json
	@command -v npm >/dev/null || { echo "Node.js 18 or later is needed, with npm: apt install npm" >&2; exit 1; }
	cd $(BROWSER) && npm ci --loglevel=error

$(BROWSER)/bundle/page.js: $(BROWSER)/node_modules/.package-lock.json $(wildcard $(BROWSER)/*js $(BROWSER)/*.jsx)
	node $(BROWSER)/build.cjs
