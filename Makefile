PYTHON ?= python3
DATA ?= data
WORKERS ?= auto
BIN := .venv/bin
CLIENT := clients/typescript
NPM := PYTHON=$(CURDIR)/$(BIN)/python npm --prefix $(CLIENT)
# The Python package needs no Node, so the TypeScript device is checked only where there is one.
WITH_NODE := $(shell command -v node)

.PHONY: demo test lint bench wheels lowest shop vectors test-client lint-client bench-client

demo: .venv/installed
	$(BIN)/hushrec demo --http

test: .venv/installed $(if $(WITH_NODE),test-client)
	$(BIN)/pytest -q -n $(WORKERS) --dist loadgroup

lint: .venv/installed $(if $(WITH_NODE),lint-client)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/run.py --data $(DATA) $(SUITES)

shop: .venv/installed $(CLIENT)/node_modules
	$(NPM) run build
	$(BIN)/python $(CLIENT)/example/serve.py

vectors: .venv/installed
	PYTHONPATH=tests $(BIN)/python -m conformance.generate

test-client bench-client: .venv/installed
test-client lint-client bench-client: %-client: $(CLIENT)/node_modules
	$(NPM) run $*

$(CLIENT)/node_modules: $(CLIENT)/package-lock.json
	$(NPM) ci
	touch $@

PLATFORMS := x86_64-manylinux_2_28 x86_64-pc-windows-msvc x86_64-apple-darwin aarch64-apple-darwin
RESOLVE := $(BIN)/uv pip compile --quiet --python-version 3.11
NEEDS := pyproject.toml --extra server --extra cluster --extra report

# The lowest versions, and the newest that pip would choose, have wheels on every platform.
wheels: .venv/installed
	set -e; mkdir -p build; for platform in $(PLATFORMS); do for end in lowest-direct highest; do \
	    echo "$$platform, $$end"; rm -f build/pins.txt; \
	    $(RESOLVE) --python-platform $$platform --resolution $$end $(NEEDS) -o build/pins.txt; \
	    $(RESOLVE) --python-platform $$platform --only-binary :all: build/pins.txt >/dev/null; \
	done; done

# The tests pass with every dependency at its lower bound.
lowest: wheels
	rm -f build/pins.txt
	$(RESOLVE) --resolution lowest-direct $(NEEDS) -o build/pins.txt
	$(BIN)/uv venv --quiet --clear --python 3.11 build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest -c build/pins.txt --editable '.[dev]'
	build/lowest/bin/pytest -q -n $(WORKERS) --dist loadgroup

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
