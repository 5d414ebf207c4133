PYTHON ?= python3
VENV ?= .venv
IN_VENV := . $(VENV)/bin/activate &&
SIDE_BY_SIDE := --numprocesses auto --maxprocesses 4 --dist loadfile
COMPILED := pyproject.toml setup.py $(wildcard kernels/common/*.h $(addprefix kernels/cpu/*.,h pxi pyx))

.PHONY: install demo test lint bounds-test wheel-test

install: $(VENV)/.installed

demo: install
	$(IN_VENV) fastasc demo
	@echo "These need fastasc on your path: source $(VENV)/bin/activate"

test: $(VENV)/.developing
	$(IN_VENV) pytest $(SIDE_BY_SIDE)

# mypy does not follow package-dir, so it reads a copy that is laid out as the wheel is.
lint: $(VENV)/.developing
	$(IN_VENV) ruff check && ruff format --check
	$(IN_VENV) cython-lint kernels/cpu/*.pyx kernels/cpu/*.pxi
	rm -rf build/typed && mkdir -p build/typed
	cp -R fastasc build/typed && cp -R cli kernels build/typed/fastasc
	$(IN_VENV) cd build/typed && mypy --config-file ../../pyproject.toml --cache-dir ../mypy .

# The checked kernels are built and tested in a copy, so the fast ones stay installed.
# Kernels cannot raise, so a failed check is only a warning until -W makes it an error.
bounds-test: $(VENV)/.developing
	$(IN_VENV) scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	cp -R fastasc cli kernels tests setup.py pyproject.toml README.md LICENSE "$$scratch" && \
	cd "$$scratch" && FASTASC_BOUNDS_CHECKS=1 pip install --quiet --no-deps --target site . && \
	mv tests pyproject.toml site && cd site && \
	python -m pytest --quiet $(SIDE_BY_SIDE) tests/backend \
		--ignore tests/backend/cuda -m "not emulated and not gpu" \
		-W error::pytest.PytestUnraisableExceptionWarning

# The wheel is built from the sdist, and runs with no extras, outside the checkout.
wheel-test: $(VENV)/.developing
	$(IN_VENV) scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	python -m build --quiet --outdir "$$scratch" && cd "$$scratch" && \
	python -m venv env && env/bin/pip install --quiet ./*.whl && \
	FASTASC_CACHE_MB=0 env/bin/fastasc demo && \
	env/bin/python -c "from fastasc.data.taxonomy import open_taxonomy; open_taxonomy('tau')"

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(VENV)/pyvenv.cfg $(COMPILED)
	$(IN_VENV) pip install --quiet --editable .
	touch $@

$(VENV)/.developing: $(VENV)/pyvenv.cfg $(COMPILED)
	$(IN_VENV) pip install --quiet --editable ".[test,lint]"
	touch $@ $(VENV)/.installed
