PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup train test

setup: .venv/installed
	@bash scripts/install_mesa.sh

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

train: setup
	$(BIN)/python train_sac.py --config=configs/rl.py --env_name=door-open $(ARGS)

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest
