PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
NPM_INSTALLED := console/node_modules/.package-lock.json
DOCS_VENV := build/docs-venv
# Many tests wait for a server or a browser, so it takes more processes than cores to keep two cores busy.
WORKERS ?= 4
PROOFS := tests/dispatch tests/server/test_fuzzing.py tests/proofs
# The tests start the command hundreds of times, and each start would compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench console console-check demo docs install lint lock proofs temporal test

demo: $(INSTALLED)
	@$(BIN)/python examples/shop/demo.py

# A file's tests stay in one process, as they share servers and browsers. By default, the files with few tests would
# go last, and those are the longest.
test:
	$(MAKE) --no-print-directory --jobs 3 lint temporal $(if $(shell command -v npm),console-check)
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(addprefix --ignore ,$(PROOFS))

# The quick size. docs/explanation/guarantees.md says how to run the full one.
proofs: $(INSTALLED)
	$(BIN)/pytest -n $(WORKERS) $(PROOFS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

temporal: $(INSTALLED)
	-.ci/get-temporal

# `make bench PEERS=DIR` also measures DBOS and Restate; benchmarks/compare.py says what DIR holds.
bench: $(INSTALLED) console
	$(BIN)/python benchmarks/compare.py $(if $(PEERS),--peers $(PEERS))
	for name in features wakings stalls authoring testing lists console cluster soak; do $(BIN)/python benchmarks/$$name.py || exit; done

# The manual as a site with search. It fails on a broken link.
docs: $(DOCS_VENV)/.installed
	$(DOCS_VENV)/bin/python docs/site/build.py
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/site"

$(DOCS_VENV)/.installed: docs/site/requirements.txt
	$(PYTHON) -m venv $(DOCS_VENV)
	$(DOCS_VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	@touch $@

install: $(INSTALLED)

console: $(NPM_INSTALLED)
	cd console && npm run build -- --emptyOutDir

console-check: $(INSTALLED) console
	cd console && npm run check

$(NPM_INSTALLED): console/package-lock.json
	cd console && npm ci

# Pins what pyproject.toml asks for, and keeps the pins that still fit. `make lock LOCK=--upgrade` takes the newest.
lock: $(INSTALLED)
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements-dev.txt $(LOCK)
	$(BIN)/uv pip compile --group docs --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file docs/site/requirements.txt $(LOCK)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv

$(INSTALLED): requirements-dev.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement requirements-dev.txt --editable .
	@touch $@
