PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
SUPERKMEANS_VENV ?= .venv-superkmeans
BIN := $(VENV)/bin

.PHONY: demo test lint margins bench clean

demo: $(VENV)/.package
	$(BIN)/clusterkit kmeans data/iris.csv -k 4 --replicates 5 | head -n 4
	$(BIN)/clusterkit fcm data/iris.csv -c 4 --exponent 2 | head -n 4

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

margins: $(VENV)/.dev
	$(BIN)/python tests/mutate_margins.py

# make bench SUITES="kmeans fcm" runs some; OPTIMA=FOLDER adds published optima to refine.
bench: $(BENCH_VENV)/.bench $(SUPERKMEANS_VENV)/.peer
	SUPERKMEANS_PYTHON=$(SUPERKMEANS_VENV)/bin/python \
	$(BENCH_VENV)/bin/python -m benchmarks $(SUITES) $(if $(OPTIMA),--optima $(OPTIMA))

clean:
	rm -rf $(VENV) $(BENCH_VENV) $(SUPERKMEANS_VENV) build dist .mypy_cache .pytest_cache .ruff_cache
	find . -name __pycache__ -prune -exec rm -rf {} +

$(VENV)/.package: pyproject.toml .python-version
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.package
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# fuzzy-c-means asks for NumPy 1 but runs on 2, so the extra holds its dependencies instead of it.
$(BENCH_VENV)/.bench: pyproject.toml .python-version
	$(PYTHON) -m venv --clear $(BENCH_VENV)
	$(BENCH_VENV)/bin/pip install --quiet --editable '.[bench]'
	$(BENCH_VENV)/bin/pip install --quiet --no-deps fuzzy-c-means==2.3.1
	touch $@

# SuperKMeans has wheels only up to Python 3.13. With no such Python, the benchmarks leave it out.
$(SUPERKMEANS_VENV)/.peer:
	@for minor in 3.13 3.12 3.11; do \
	    PYENV_VERSION=$$minor python$$minor -m venv --clear $(SUPERKMEANS_VENV) 2> /dev/null \
	    && $(SUPERKMEANS_VENV)/bin/pip install --quiet --only-binary :all: 'superkmeans>=0.2' numpy \
	    && touch $@ && exit; \
	done; rm -rf $(SUPERKMEANS_VENV)
