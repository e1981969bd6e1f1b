PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
MILVUS := $(VENV)/milvus/bin/milvus-lite
NODE_TOOLS := tests/browser/node_modules/.package-lock.json
SUITS := import sys; sys.exit(not (3, 14, 2) <= sys.version_info < (3, 15))

# Libraries are compiled as they are first imported. Unless that is kept, every process pays for it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-servers test-long bench lint install environment constraints

run: $(INSTALLED)  ## Serve the demo. For another port: make run ARGS="--port 8001"
	$(BIN)/tuwen serve --demo $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -m "not slow and not servers and not long" $(ARGS)

test-slow: $(INSTALLED) $(NODE_TOOLS)  ## The browser tests, and the slow end-to-end ones.
	command -v chromium || $(BIN)/playwright install chromium
	$(BIN)/pytest -m slow $(ARGS)

test-servers: $(INSTALLED) $(MILVUS)  ## PATH needs PostgreSQL's `initdb` and SeaweedFS's `weed`.
	PATH="$$PATH:$(abspath $(dir $(MILVUS)))" $(BIN)/pytest -m servers $(ARGS)

test-long: $(INSTALLED)  ## Before a release. PATH needs `initdb` and `weed`.
	$(BIN)/pytest -m long $(ARGS)

bench: $(INSTALLED)  ## Time Tuwen beside its baselines. For some only: make bench ARGS="search"
	$(BIN)/pip install -q -c constraints.txt -e ".[bench]"
	$(BIN)/python -m benchmarks "$${TUWEN_TEST_DATA:?must name the folder of the data sets}" $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt .python-version
	@$(BIN)/python -c 'import pip; $(SUITS)' 2>/dev/null || $(MAKE) --no-print-directory environment
	scripts/install-gensim $(BIN)/python
	$(BIN)/pip install --no-compile -c constraints.txt -e ".[dev]"
	touch $@

environment:
	@$(PYTHON) -c '$(SUITS)' || { echo "Tuwen needs Python 3.14 (3.14.2 or later, not 3.15)." \
	    "Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)

# Apart, because its build of FAISS would replace Tuwen's.
$(MILVUS): | $(INSTALLED)
	$(BIN)/python -m venv $(VENV)/milvus
	$(VENV)/milvus/bin/pip install --no-compile -c constraints.txt milvus-lite==3.2.2 pymilvus

$(NODE_TOOLS): tests/browser/package-lock.json
	cd tests/browser && npm ci --no-audit --no-fund

constraints:  ## Pin the versions that are installed now.
	$(BIN)/pip list --format=freeze --exclude-editable --exclude pip > constraints.txt
