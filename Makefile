PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
COMPILED := pyproject.toml setup.py $(wildcard kernels/common/*.h $(addprefix kernels/cpu/*.,h pxi pyx))

.PHONY: install demo test lint wheel-test

install: $(VENV)/.installed

demo: install
	$(BIN)/fastasc demo
	@echo "First put fastasc on your path: source $(VENV)/bin/activate"

test: $(VENV)/.developing
	$(BIN)/pytest

# mypy does not follow package-dir, so it reads a copy that is laid out as the wheel is.
lint: $(VENV)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint kernels/cpu/*.pyx kernels/cpu/*.pxi
	rm -rf build/typed && mkdir -p build/typed
	cp -R fastasc bench/xu2016.py build/typed && cp -R cli kernels build/typed/fastasc
	cd build/typed && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy .

# The wheel is built from the sdist, and runs the demo with no extras, outside the checkout.
wheel-test: $(VENV)/.developing
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/python -m build --outdir "$$scratch" && cd "$$scratch" && \
	$(BIN)/python -m venv env && env/bin/pip install --quiet ./*.whl && \
	env/bin/fastasc demo && env/bin/python -c "import fastasc.data.taxonomy as t; t.open_taxonomy('tau')"

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg $(COMPILED)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.developing: $(VENV)/pyvenv.cfg $(COMPILED)
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@ $(VENV)/.installed
