#!/bin/sh
# Everything that needs a GPU, offline and with no data: the tests, compute-sanitizer, and the
# benchmarks. Name some of `tests`, `sanitizer` and `speed` to run only those. Every step runs even
# if one before it fails, and the last lines say which did.
#
# It builds in place, with Python 3.12 or later. That needs Cython, setuptools, NumPy, SciPy, click,
# CuPy and pytest. A test that needs more is skipped without it; the peers are the bench extra.
set -u
cd "$(dirname "$0")/.."
export FASTASC_REQUIRE_GPU=1 PYTHONUNBUFFERED=1
report="" status=0

step() {
    name=$1
    shift
    if "$@"; then outcome=passed; else outcome=FAILED status=1; fi
    report="$report$name: $outcome
"
}

tests() {
    step tests python -m pytest -q -m gpu
}

sanitizer() {
    for tool in memcheck racecheck synccheck; do
        step "$tool" compute-sanitizer --tool "$tool" --error-exitcode 1 \
            python -m pytest -q -m gpu tests/backend/cuda/test_shapes.py \
            tests/backend/test_logmel.py tests/backend/test_resample.py \
            tests/backend/test_texture.py tests/backend/test_degradation.py -k "not librosa"
    done
}

speed() {
    step bench python -c "from fastasc.cli.main import main; main()" bench --device cuda
    for job in training inference logmel resampling gmm; do
        step "$job" python bench/compare.py --device cuda --rounds 5 "$job"
    done
}

python -m pip install --quiet --no-index --no-deps --no-build-isolation --ignore-requires-python \
    --editable . || exit
for part in ${*:-tests sanitizer speed}; do
    "$part"
done
printf %s "$report"
exit $status
