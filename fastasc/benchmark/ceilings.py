"""The most that a device can do, as other libraries' code shows it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import numpy as np

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cpu.machine import usable_cores
from fastasc.backend.protocol import Backend
from fastasc.benchmark.timing import Work
from fastasc.errors import DeviceError

FP32, FP16, MEMORY = "fp32 products", "fp16 products", "memory"

_CPU_SIDE, _GPU_SIDE = 1024, 4096
_BYTES = 2**29
"""More than the caches hold."""
_BLAS_THREADS = (
    *("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"),
    *("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
)


def ceilings(backend: Backend, threads: int | None) -> AbstractContextManager[dict[str, Work]]:
    """Matrix products, which count operations, and a pass over memory, which counts bytes.

    NumPy has no bf16 product, so a CPU has only the fp32 ceiling. CuPy has none either, but
    tensor cores take fp16 at the same rate.
    """
    if isinstance(backend, CpuBackend):
        return _of_cpu(threads or usable_cores())
    return nullcontext(_of_gpu(tensor_cores=backend.precision == "bf16"))


@contextmanager
def _of_cpu(threads: int) -> Iterator[dict[str, Work]]:
    """NumPy's BLAS fixes its threads as it loads, so the products have a process of their own."""
    program = Path(__file__).with_name("sgemm.py")
    shares = np.array_split(np.ones(_BYTES // 4, np.int32), threads)
    with (
        ThreadPoolExecutor(threads) as pool,
        subprocess.Popen(
            [sys.executable, "-P", program, str(threads), str(_CPU_SIDE)],
            env=os.environ | dict.fromkeys(_BLAS_THREADS, "1"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is ours to report; it ends when its input does
        ) as child,
    ):

        def multiply() -> None:
            assert child.stdin and child.stdout
            if child.poll() is not None or not (child.stdin.write(b"\n") and child.stdout.read(1)):
                raise DeviceError("The process that times NumPy's matrix products has stopped.")

        yield {
            FP32: Work(multiply, threads * 2 * _CPU_SIDE**3),
            MEMORY: Work(lambda: list(pool.map(np.max, shares)), _BYTES),
        }


def _of_gpu(*, tensor_cores: bool) -> dict[str, Work]:
    import cupy

    wait = cupy.cuda.get_current_stream().synchronize
    operands = np.random.default_rng(0).random((2, _GPU_SIDE, _GPU_SIDE), np.float32)

    def products(dtype: type) -> Work:
        left, right = cupy.asarray(operands, dtype)
        return Work(lambda: ([left @ right for _ in range(4)], wait()), 4 * 2 * _GPU_SIDE**3)

    source, target = cupy.ones((2, _BYTES // 2), np.uint8)
    copies = Work(lambda: ([cupy.copyto(target, source) for _ in range(8)], wait()), 8 * _BYTES)
    half = {FP16: products(np.float16)} if tensor_cores else {}
    return {FP32: products(np.float32), **half, MEMORY: copies}
