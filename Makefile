PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test quick lint reference benchmark

# flows/ and tasks/ are linked into the package file by file, so a new file needs a new install.
INPUTS := pyproject.toml constraints.txt $(shell find src/tokenloom flows tasks -type d -not -name __pycache__)
# Many tests wait for a server, so there are more processes than a small machine has cores.
SIDE_BY_SIDE := --numprocesses 4 --dist loadgroup --no-loadscope-reorder
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

install: .venv/installed

.venv/installed: $(INPUTS) | $(BIN)/uv
	$(INSTALL) --quiet --group dev --editable .
	touch $@ .venv/runnable

# The demo needs no tools.
.venv/runnable: $(INPUTS) | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

demo: .venv/runnable
	$(BIN)/tokenloom demo

test: install
	$(BIN)/pytest $(SIDE_BY_SIDE) $(ARGS)

quick: install
	$(BIN)/pytest $(SIDE_BY_SIDE) -m "not slow" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src flows tasks
	$(BIN)/lint-imports

reference: install
	$(BIN)/python docs/reference/generate.py

# Everything is compiled ahead, so that no measurement includes that.
benchmark: install
	$(INSTALL) --quiet --compile-bytecode --reinstall --group peers --editable .
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .tools/tokenizers-1
	$(BIN)/uv pip install --quiet --compile-bytecode --python .tools/tokenizers-1/bin/python "tokenizers>=1" numpy pyarrow
	$(BIN)/python benchmarks/run.py $(ARGS)
