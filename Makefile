# Each target does its own set-up, in .venv and .tools.
PYTHON ?= python3
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
TOOLS := docker-compose minio-server nginx postgresql seaweedfs
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-plots
	$(BIN)/corevault demo $(if $(FOLDER),"$(FOLDER)")

test: .venv/has-test .tools/ready
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy deploy
	$(BIN)/lint-imports

# Not python itself, which a venv that failed for want of ensurepip leaves behind.
$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

# Without these servers their tests skip, or fail under CI=true.
.tools/ready: Makefile
ifeq ($(CONDA),)
	@echo "There is no micromamba, mamba or conda to install $(TOOLS) with."
else
	-rm -rf .tools && $(CONDA) create --yes --quiet --prefix "$(CURDIR)/.tools" --override-channels --channel conda-forge $(TOOLS) && touch $@
endif
