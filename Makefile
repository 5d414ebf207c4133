PYTHON ?= python3
VENV ?= .venv
IN_VENV := . $(VENV)/bin/activate &&
SCRATCH := scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT &&
WHEELS := build/wheels
SIDE_BY_SIDE := --numprocesses auto --maxprocesses 4 --dist loadfile
COMPILED := pyproject.toml setup.py $(wildcard kernels/common/*.h $(addprefix kernels/cpu/*.,h pxi pyx))

.PHONY: install demo test lint checked-wheel bounds-test wheel-test

install: $(VENV)/.installed

demo: install
	$(IN_VENV) fastasc demo --force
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

# Compiling is slow, so one wheel, built from the sdist with bounds checks, serves both tests below.
checked-wheel: $(VENV)/.developing
	rm -rf $(WHEELS)
	$(IN_VENV) FASTASC_BOUNDS_CHECKS=1 python -m build --quiet --outdir $(WHEELS)

# The checked kernels are tested in a copy, so the fast ones stay installed.
# Kernels cannot raise, so a failed check is only a warning until -W makes it an error.
bounds-test: checked-wheel
	$(IN_VENV) $(SCRATCH) pip install --quiet --no-deps --target "$$scratch" $(WHEELS)/*.whl && \
	cp -R tests pyproject.toml "$$scratch" && cd "$$scratch" && \
	python -m pytest --quiet $(SIDE_BY_SIDE) tests/backend \
		--ignore tests/backend/cuda -m "not emulated and not gpu" \
		-W error::pytest.PytestUnraisableExceptionWarning

# The wheel runs with no extras, outside the checkout.
wheel-test: checked-wheel
	$(IN_VENV) $(SCRATCH) python -m venv "$$scratch/env" && \
	"$$scratch/env/bin/pip" install --quiet $(WHEELS)/*.whl && cd "$$scratch" && \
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
