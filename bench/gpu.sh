#!/bin/sh
# Everything that needs a GPU, offline and with no data: the tests, compute-sanitizer, and the
# benchmarks. It builds in place, so Python needs the build requirements and the test and bench
# extras beforehand. Name some of `tests`, `sanitizer` and `speed` to run only those.
set -eu
cd "$(dirname "$0")/.."
export FASTASC_REQUIRE_GPU=1 PYTHONUNBUFFERED=1

tests() {
    python -m pytest -q -m gpu
}

sanitizer() {
    for tool in memcheck racecheck synccheck; do
        compute-sanitizer --tool "$tool" --error-exitcode 1 \
            python -m pytest -q -m gpu tests/backend/cuda/test_shapes.py \
            tests/backend/test_logmel.py tests/backend/test_resample.py -k "not librosa"
    done
}

speed() {
    python -c "from fastasc.cli.main import main; main()" bench --device cuda
    python bench/compare.py --device cuda --rounds 5
}

python -m pip install --quiet --no-index --no-deps --no-build-isolation --editable .
for part in ${*:-tests sanitizer speed}; do
    "$part"
done
