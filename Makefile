# Every target sets up what it needs. The training stacks get environments of their own, so the
# product is always tested without TensorFlow, and the recorder where it is not installed.
PYTHON ?= python3
BIN := .venv/bin
BUNDLE := tb_steptime/static/index.js
NODE_MODULES := frontend/node_modules/.package-lock.json
export NO_GCE_CHECK := true

.PHONY: demo test test-long lint bench stacks

demo: .venv/ready $(BUNDLE)
	$(BIN)/python scripts/demo.py $(if $(PORT),--port $(PORT))

test: .venv/dev $(BUNDLE) stacks
	npm --prefix frontend test
	$(BIN)/pytest

test-long: .venv/dev $(BUNDLE) stacks
	$(BIN)/pytest -m long

lint: .venv/dev $(NODE_MODULES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix frontend run check

bench: .venv/dev $(BUNDLE) stacks
	$(BIN)/python -m benchmarks $(ONLY)

stacks: .venvs/tf2/ready
	@$(MAKE) --no-print-directory .venvs/tf1/ready || { test -z "$$CI" && \
	  echo "*** No TensorFlow 1.15, so its tests will be SKIPPED. Set PYTHON37 to a Python 3.7. ***"; }

.venv/ready: pyproject.toml | $(NODE_MODULES)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --upgrade pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/ready
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venvs/tf2/ready: tests/requirements-tf2.txt
	$(PYTHON) -m venv .venvs/tf2
	.venvs/tf2/bin/pip install -q -r $<
	touch $@

.venvs/tf1/ready: tests/requirements-tf1.txt
	python=$$(bash scripts/python37.sh) && "$$python" -m venv .venvs/tf1
	.venvs/tf1/bin/pip install -q --upgrade pip
	.venvs/tf1/bin/pip install -q -r $<
	touch $@

$(NODE_MODULES): frontend/package-lock.json
	npm --prefix frontend ci --no-audit --no-fund

$(BUNDLE): $(NODE_MODULES) $(shell find frontend/src -type f)
	npm --prefix frontend run build
