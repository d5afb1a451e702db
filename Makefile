PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# A run records the installed version, so a new one in __init__.py needs a new install.
METADATA := pyproject.toml constraints.txt cat_sim/__init__.py
LOWEST ?= .venv-lowest
LOWEST_TESTS ?= tests/data tests/cli tests/runs tests/live
BENCHMARKS ?= engine diagnostic shadow blueprints kdpp platform waits icdm scale cores loading request_logs serve
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 RAYON_NUM_THREADS=1

.PHONY: run test pytest test-lowest lint bench validate reports reference

run: .venv/has-base  ## On synthetic students: cold starts compared, then a platform under load
	$(BIN)/cat-sim run demo_starts --overwrite
	$(BIN)/cat-sim run demo --overwrite
	@echo; echo "Open runs/demo_starts/report.html and runs/demo/report.html."

test: lint pytest

pytest: .venv/has-dev
	$(ONE_THREAD) $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

test-lowest:  ## The tests of data and commands, on the lowest versions that pyproject.toml allows
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) tests/lowest_versions.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/constraints.txt \
		--editable ".[cluster,spss,live]" pytest hypothesis openpyxl
	NUMBA_CACHE_DIR=$(LOWEST)/kernels $(ONE_THREAD) $(LOWEST)/bin/pytest --quiet $(LOWEST_TESTS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench  ## Some only: make bench BENCHMARKS="engine kdpp"
	@for name in $(BENCHMARKS); do echo "== $$name"; \
		$(ONE_THREAD) $(BIN)/python -m benchmarks.$$name || status=1; done; exit $${status:-0}

validate: .venv/has-live  ## The platform's simulation against real servers. Needs nginx
	$(ONE_THREAD) $(BIN)/python -m benchmarks.validate

reports: .venv/has-base  ## The gallery in reports/
	$(BIN)/python reports/build.py

reference: .venv/has-base  ## docs/reference.md, from the schema
	$(BIN)/python docs/make_reference.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-base: $(METADATA) | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-%: $(METADATA) | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@ .venv/has-base
