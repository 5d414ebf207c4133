"""The same work as fastasc's kernels do, written as an expert would in other libraries."""

import os
from contextlib import suppress

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of the GPU
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

with suppress(ImportError):  # only a CPU needs it
    import audioflux  # noqa: F401  If PyTorch's OpenMP loads first, it gives wrong answers.
