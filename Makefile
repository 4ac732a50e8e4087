ifeq ($(OS),Windows_NT)
PYTHON ?= py
BIN := Scripts
else
PYTHON ?= python3
BIN := bin
endif
# uv finds or downloads the Python of .python-version. Where uv is missing, any Python installs it in .uv.
UV := $(shell command -v uv || echo .uv/$(BIN)/uv)
INSTALL := $(UV) pip install --python .venv --compile-bytecode
# An idle worker steals half of another's tests. Each worker holds torch, hence the limit.
WORKERS ?= --numprocesses logical --maxprocesses 4 --dist worksteal

.PHONY: demo test

demo: .venv/installed
	.venv/$(BIN)/ssed demo

test: .venv/installed-dev
	.venv/$(BIN)/ruff check .
	.venv/$(BIN)/ruff format --check .
	.venv/$(BIN)/mypy
	.venv/$(BIN)/lint-imports
	.venv/$(BIN)/pytest $(WORKERS)

.uv/$(BIN)/uv:
	$(PYTHON) -m venv .uv
	.uv/$(BIN)/python -m pip install uv

.venv/pyvenv.cfg: | $(filter .uv/%,$(UV))
	$(UV) venv .venv

# PyTorch's own index has the build that suits the GPU, or a small one for the CPU. PyPI serves where it is unreachable.
install = $(INSTALL) --torch-backend auto --editable '$(1)' || $(INSTALL) --editable '$(1)'

.venv/installed: pyproject.toml | .venv/pyvenv.cfg $(filter .uv/%,$(UV))
	$(call install,.)
	touch $@

.venv/installed-dev: pyproject.toml | .venv/pyvenv.cfg $(filter .uv/%,$(UV))
	$(call install,.[dev])
	touch $@ .venv/installed
