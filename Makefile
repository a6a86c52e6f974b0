# Every target sets up what it needs. The training stacks get environments of their own, so the
# product is always tested without TensorFlow, and the recorder where it is not installed.
PYTHON ?= python3
BIN := .venv/bin
BUNDLE := tb_steptime/static/index.js
NODE_MODULES := frontend/node_modules/.package-lock.json
STACKS := tf1 tf2
python_of = $(shell sed -n '1s/.* //p' $(1))
export NO_GCE_CHECK := true

# Each test process would otherwise compile its framework again.
unexport PYTHONDONTWRITEBYTECODE
PARALLEL := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 \
  $(BIN)/pytest -n logical --maxprocesses 4 --dist loadgroup
ALL_STACKS := tf1 tf2 torch tf2.4 tf2.10 tf2.15 tf2.18

.PHONY: demo test test-long test-gpu logs lint bench setup stacks

demo: .venv/ready $(BUNDLE)
	$(BIN)/python scripts/demo.py $(if $(PORT),--port $(PORT))

test: .venv/dev $(BUNDLE) stacks .venvs/geckodriver/ready
	npm --prefix frontend test
	$(PARALLEL)

test-long setup: STACKS = $(ALL_STACKS)
test-long: .venv/dev $(BUNDLE) stacks
	$(PARALLEL) -m 'long and not timed'
	$(BIN)/pytest -m timed

# Records the logs in tests/cases/logs again, or those that match ONLY. Needs a quiet machine.
logs: STACKS += torch
logs: .venv/dev stacks
	$(BIN)/python -m tests.cases.record $(if $(ONLY),'$(ONLY)')
	$(PARALLEL) tests/cases

# GPU_PYTHON has a PyTorch that sees a CUDA device. With GPU_LOGS, checks what tests/gpu/record.py
# has recorded on another machine.
GPU_PYTHON ?= $(PYTHON)
test-gpu:
ifndef GPU_LOGS
	rm -rf build/gpu
	$(GPU_PYTHON) tests/gpu/record.py build/gpu
endif
	$(MAKE) --no-print-directory .venv/dev
	STEPTIME_GPU_LOGS=$(or $(GPU_LOGS),build/gpu) $(BIN)/pytest -m long -rP tests/gpu/test_device.py

lint: .venv/dev $(NODE_MODULES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix frontend run check

bench: STACKS += torch peers hta
bench: .venv/dev $(BUNDLE) stacks
	$(BIN)/python -m benchmarks $(ONLY)

setup: .venv/dev $(BUNDLE) stacks .venvs/geckodriver/ready

stacks:
	@$(MAKE) --no-print-directory -k -j2 $(STACKS:%=.venvs/%/ready) || { test -z "$$CI" && \
	  echo "*** A stack could not be installed, so its tests will be SKIPPED. ***"; }

.venv/ready: pyproject.toml | $(NODE_MODULES)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --upgrade pip
	$(BIN)/pip install -q -e .
	touch $@

# The pins hold for the Python that they were made on.
.venv/dev: tests/requirements/dev.txt .venv/ready
	$(BIN)/pip install -q -e '.[dev]' \
	  $$($(BIN)/python -V | grep -qF " $(call python_of,$<)." && echo -c $<)
	touch $@

# The first line of a stack's requirements names its Python. One import compiles what tests need,
# which is a small part of what pip would compile.
FIRST_IMPORT_torch := torch._dynamo, jax
FIRST_IMPORT_peers := sys
FIRST_IMPORT_hta := hta.trace_analysis
.venvs/%/ready: tests/requirements/%.txt
	python=$$(bash scripts/find_python.sh $(call python_of,$<)) && "$$python" -m venv --clear $(@D)
	$(@D)/bin/pip install -q --no-compile --no-deps -r $<
	$(@D)/bin/python -c "import $(or $(FIRST_IMPORT_$*),tensorflow)" 2>/dev/null
	touch $@

# Firefox's driver, which Debian does not package.
.venvs/geckodriver/ready:
	command -v geckodriver || { conda=$$(command -v micromamba || command -v mamba || command -v conda) \
	  && "$$conda" create -q -y -p "$$PWD/$(@D)" -c conda-forge geckodriver && touch $@; } \
	  || { test -z "$$CI" && echo "*** No geckodriver, so the Firefox test will be SKIPPED. ***"; }

$(NODE_MODULES): frontend/package-lock.json
	npm --prefix frontend ci --no-audit --no-fund

$(BUNDLE): $(NODE_MODULES) $(shell find frontend/src -type f)
	npm --prefix frontend run build
