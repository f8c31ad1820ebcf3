PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FAMILY ?= svm

.PHONY: demo test lint benchmark

demo: $(VENV)/.islay
	mkdir -p build/demo
	$(BIN)/islay compare example:diabetes "progression ~ ." --report build/demo/report.html -o build/demo/best.islay
	$(BIN)/islay predict build/demo/best.islay example:diabetes -o build/demo/predictions.csv

test: $(VENV)/.dev
	$(BIN)/pytest --dist loadgroup --numprocesses auto --maxprocesses 4

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.peers
	$(BIN)/python -m benchmarks $(FAMILY) $(OPTIONS)

# Dependency groups need pip 25.1.
$(VENV)/.islay: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("islay needs Python 3.11 or later: run make with PYTHON=/path/to/it")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.peers: $(VENV)/.islay
	$(BIN)/python -m pip install --quiet --group $(patsubst .%,%,$(@F))
	touch $@
