PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# More workers than cores, since a test spends much of its time waiting; ARGS="-n 8" overrides it.
PYTEST := $(BIN)/python -m pytest --dist worksteal

.PHONY: demo docs test test-slow test-tools chaos soak fuzz image-test lint bench install frameworks clients constraints

demo: $(VENV)/.installed  ## Watch a run survive kill -9, a wiped Redis and a cap
	$(BIN)/sidecar demo

test: $(VENV)/.installed-dev  ## Run the tests, on real servers; ARGS go to pytest
	$(PYTEST) -n 4 -m "not slow and not tools" $(ARGS)

test-slow: $(VENV)/.installed-dev  ## Run the tests of failovers, installs, upgrades and the demo, and the long runs
	$(PYTEST) -n 3 -m "slow and not tools" $(ARGS)

test-tools: $(VENV)/.installed-dev frameworks clients  ## Run the tests that need other programs; .ci/run lists those
	$(PYTEST) -n 3 -m tools $(ARGS)

image-test: $(VENV)/.installed-dev  ## Build the image and run it on real servers; needs root, buildah and debootstrap
	$(BIN)/python -m pytest -s tests/shipping/image_check.py $(ARGS)

chaos: $(VENV)/.installed-dev  ## Drive every feature under faults and check the history; ARGS go to the harness
	$(BIN)/python -m chaos $(ARGS)

soak: $(VENV)/.installed-dev  ## Run a steady load until all that is stored must have levelled off; ARGS go to the harness
	$(BIN)/python -m soak $(ARGS)

fuzz: $(VENV)/.installed-fuzz  ## Fuzz the parsers; ARGS go to the fuzzer
	$(BIN)/python -m fuzz $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	luacheck --quiet sidecar tests

bench: $(VENV)/.installed-bench  ## Measure beside Celery, Restate, DBOS and bare JetStream; ARGS go to the benchmark
	$(BIN)/python -m benchmarks $(ARGS)

docs: $(VENV)/.installed-dev  ## Write the generated pages of docs/reference from the declarations
	$(BIN)/python -m reference

install: $(VENV)/.installed

frameworks: $(VENV)/frameworks/.installed $(VENV)/frameworks-node/.installed  ## Install what examples/frameworks uses; needs npm

clients: $(VENV)/clients/.installed $(VENV)/clients-node/.installed  ## Install other protocols' official clients, for tests/clients; needs npm

constraints:  ## Pin the newest versions that pyproject.toml allows
	rm -rf $(VENV)/pinning
	$(PYTHON) -m venv $(VENV)/pinning
	$(VENV)/pinning/bin/python -m pip install --quiet -e '.[dev,bench,fuzz]'
	$(VENV)/pinning/bin/python -m pip freeze --exclude-editable > constraints.txt
	rm -rf $(VENV)/pinning

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	@touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[$*]'
	@touch $@

$(VENV)/frameworks/.installed: examples/frameworks/requirements.txt
$(VENV)/clients/.installed: tests/clients/requirements.txt
$(VENV)/frameworks/.installed $(VENV)/clients/.installed: | $(BIN)/pip
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D)/bin/python install --quiet --disable-pip-version-check --no-compile --no-deps -r $^
	@touch $@

# The link is for Node, which looks for a module's imports only beside and above it.
$(VENV)/frameworks-node/.installed: examples/frameworks/package.json examples/frameworks/package-lock.json
$(VENV)/clients-node/.installed: tests/clients/package.json tests/clients/package-lock.json
$(VENV)/frameworks-node/.installed $(VENV)/clients-node/.installed:
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --loglevel=error --no-audit --no-fund --no-update-notifier --ignore-scripts
	ln -sfn $(abspath $(@D))/node_modules $(firstword $(^D))/node_modules
	@touch $@
