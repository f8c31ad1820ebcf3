PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST ?= build/oldest
FAMILY ?= svm
COMPILED_TESTS := tests/data tests/trees/core tests/trees/factors/test_anova.py tests/trees/boosting tests/trees/test_generated.py tests/trees/test_files.py \
	tests/svm/test_routes_agree.py tests/neighbors tests/loess tests/discriminant/test_naive_bayes.py tests/gam/test_mathematics.py tests/glm/test_sums.py tests/glm/test_families.py tests/base/test_invariance.py

.PHONY: demo docs test test-bounds test-oldest lint benchmark

demo: $(VENV)/.islay
	mkdir -p build/demo
	$(BIN)/islay compare example:diabetes "progression ~ ." --report build/demo/report.html -o build/demo/best.islay
	$(BIN)/islay predict build/demo/best.islay example:diabetes -o build/demo/predictions.csv

docs: $(VENV)/.docs
	rm -rf docs/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --builder html docs build/site

test: $(VENV)/.dev
	$(BIN)/pytest --dist loadgroup --numprocesses auto --maxprocesses 4

# Numba's cache does not tell code with bounds checks from the usual code, so it gets a folder of its own. This run also
# covers compiling by Numba's public interfaces alone.
test-bounds: $(VENV)/.dev
	ISLAY_PUBLIC_NUMBA=1 NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$${NUMBA_CACHE_DIR:-build}/bounds" $(BIN)/python -m pytest -p tests.guard_pages \
		--numprocesses auto --maxprocesses 4 $(COMPILED_TESTS)

# Two releases of Numba would overwrite each other's cache.
test-oldest: $(OLDEST)/.test
	NUMBA_CACHE_DIR="$(abspath $(OLDEST))/numba" $(OLDEST)/bin/pytest --dist loadgroup --numprocesses auto --maxprocesses 4 $(OPTIONS)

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

$(VENV)/.dev $(VENV)/.docs $(VENV)/.peers: $(VENV)/.islay
	$(BIN)/python -m pip install --quiet --group $(patsubst .%,%,$(@F))
	touch $@

$(OLDEST)/.test: pyproject.toml tests/requirements.py
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet "pip>=25.1"
	$(OLDEST)/bin/python -m tests.requirements > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install --quiet --requirement $(OLDEST)/floors.txt --editable . --group test
	touch $@
