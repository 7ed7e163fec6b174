PYTHON ?= python3
# The interpreter of a new .venv, as a version or a path.
VENV_PYTHON ?= >=3.11
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
# A trial in the sandbox cannot keep the bytecode that it compiles, so that is done here, once.
INSTALL = $(UV) pip install --compile-bytecode --python .venv --constraint constraints.txt
COMPILE = .venv/bin/python -m compileall -q halo_cli halo_plugin
# Tests often wait for a server or a timeout, so one more process than cores keeps those busy.
PARALLEL = -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --maxprocesses 4 --dist worksteal
unexport PYTHONDONTWRITEBYTECODE
export HF_HUB_DISABLE_TELEMETRY = 1

.PHONY: install demo test test-all test-stacks test-lowest lint constraints

install: .venv/installed

demo: install
	.venv/bin/halo run cases/quickstart

test: install .venv/dev-installed
	$(COMPILE)
	.venv/bin/pytest $(PARALLEL) -m "not slow"

# The slow tests too: long runs, local models, a browser, built environments and kills.
test-all: install .venv/dev-installed
	$(COMPILE)
	.venv/bin/pytest $(PARALLEL) -m "not stack"

# Whole third-party agents and frameworks, and long variants of slow tests. They would take CI past half an hour.
test-stacks: install .venv/dev-installed
	.venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal -m stack

# The quick tests on the oldest dependencies that pyproject.toml allows. The test tools are the newest that fit.
test-lowest: | $(UV)
	$(UV) venv --clear --python '>=3.11' .venv-lowest
	$(UV) pip compile --quiet pyproject.toml --extra dask --extra quickstart --resolution lowest-direct --no-deps \
		--python .venv-lowest --output-file .venv-lowest/lowest.txt
	$(UV) pip install --compile-bytecode --python .venv-lowest --constraint .venv-lowest/lowest.txt --editable '.[dev]'
	.venv-lowest/bin/pytest $(PARALLEL) -m "not slow"

lint: install .venv/dev-installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

constraints: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

.venv/installed: pyproject.toml constraints.txt | $(UV)
	test -d .venv || $(UV) venv --python '$(VENV_PYTHON)' .venv
	$(INSTALL) --editable '.[quickstart]'
	$(COMPILE)
	touch $@

.venv/dev-installed: .venv/installed
	$(INSTALL) --editable '.[dev]'
	touch $@

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --constraint constraints.txt uv
