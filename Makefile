PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint benchmark

install: .venv/installed

# flows/ and tasks/ are linked into the package file by file, so a new file needs a new install.
.venv/installed: pyproject.toml constraints.txt $(shell find src/tokenloom flows tasks -type d -not -name __pycache__)
	test -x $(BIN)/uv || ($(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --constraint constraints.txt uv)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt --group dev --editable .
	touch $@

demo: install
	$(BIN)/tokenloom demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src flows tasks
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --group peers
	$(BIN)/python benchmarks/run.py $(ARGS)
