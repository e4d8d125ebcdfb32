# uv finds or downloads the interpreter that .python-version names. If uv is not on PATH, PYTHON
# installs it into build/uv.
PYTHON ?= python3
UV := $(or $(shell command -v uv),build/uv/bin/uv)
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
INSTALL := "$(UV)" pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadgroup
UV_BOOTSTRAP := $(filter build/uv/bin/uv,$(UV))

# The tests start hundreds of Python processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-all lint bench pins

install: .venv/installed

demo: install
	$(BIN)/kithface demo

test: lint
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m "slow and not realtime"
	$(BIN)/pytest -m realtime

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs the machine to itself. PARTS=service runs one part.
bench: .venv/installed-dev
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(PARTS)

# Rewrites constraints.txt with the newest versions that pyproject.toml allows.
pins: | $(UV_BOOTSTRAP)
	"$(UV)" pip compile --quiet pyproject.toml --all-extras --upgrade --python $(PYTHON_VERSION) \
		--no-header --no-annotate --output-file constraints.txt

build/uv/bin/uv:
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

# This replaces an environment that was created for another Python version.
.venv/python-$(PYTHON_VERSION): | $(UV_BOOTSTRAP)
	"$(UV)" venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv
	@touch $@

.venv/installed: pyproject.toml constraints.txt .venv/python-$(PYTHON_VERSION) | $(UV_BOOTSTRAP)
	@echo "Installing into .venv. The first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: .venv/installed | $(UV_BOOTSTRAP)
	$(INSTALL) --editable '.[dev]'
	@touch $@
