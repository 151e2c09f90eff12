PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint pytest

demo: .venv/installed
	$(BIN)/disco-edit demo

test: .venv/installed-dev
	$(MAKE) --jobs 2 lint pytest

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Small batches gain more from a second process than from a second thread. With huge pages,
# Linux spends less time on handing out memory for tensors.
pytest:
	OMP_NUM_THREADS=1 THP_MEM_ALLOC_ENABLE=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

# easyeditor's own pins do not resolve; tests/easyedit/standins.py covers what is left out.
.venv/installed-dev: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	$(PIP) --no-deps easyeditor
	touch .venv/installed $@
