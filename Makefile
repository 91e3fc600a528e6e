PYTHON ?= python3
BIN := .venv/bin

.PHONY: book test lab lint

book: .venv/installed
	$(BIN)/icl-book run

test: .venv/installed
	$(BIN)/pytest

lab: .venv/installed
	$(BIN)/jupyter lab --ip 127.0.0.1 notebooks

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install -c constraints.txt -e ".[dev]"
	touch $@
