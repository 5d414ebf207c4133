"""The CUDA backend's runtime, on the CPU."""

import ctypes
import mmap
import threading
from contextlib import contextmanager

import numpy as np

from fastasc.backend.cuda.runtime import Gpu
from tests.emulator.compiler import compiled, scheduler

AMPERE = Gpu("Emulated GPU", capability=86, processors=84, shared_bytes=99 * 1024)
POISON = 0xFF
ONE_LAUNCH_AT_A_TIME = threading.RLock()


class DeviceArray(np.ndarray):
    """Emulated device memory. Kernels accept nothing else."""


def guarded_bytes(size):
    """Poisoned bytes (NaN or -1) that end at a page which may not be touched."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + -size % page + 2 * page), np.uint8)
    memory[:] = POISON
    for guard in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), page, 0) == 0
    return memory[-page - size : -page].view(DeviceArray)


class Emulator:
    """``calls`` lists what the backend has asked for, and ``graphs`` what it has recorded."""

    def __init__(self, gpu=AMPERE, *, reverse=False, free_bytes=2**30):
        self.gpu = gpu
        self.calls = []
        self.graphs = []
        self._reverse = reverse
        self._free_bytes = free_bytes

    @contextmanager
    def active(self):
        with ONE_LAUNCH_AT_A_TIME:
            yield

    def fork(self):
        return self

    def free_bytes(self):
        return self._free_bytes

    def owns(self, array):
        return isinstance(array, DeviceArray)

    def address(self, array):
        assert self.owns(array), "A kernel was given host memory."
        return array.ctypes.data

    def empty(self, shape, dtype):
        self.calls.append("empty")
        memory = guarded_bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return memory.view(dtype).reshape(shape)

    def clear(self, array):
        array[...] = 0

    def write(self, target, source):
        self.calls.append("write")
        assert self.owns(target) and not self.owns(source)
        assert (target.shape, target.dtype) == (source.shape, source.dtype)
        target[...] = source

    def copy(self, target, source):
        self.calls.append("copy")
        assert self.owns(target) and self.owns(source) and source.flags.c_contiguous
        assert (target.shape, target.dtype) == (source.shape, source.dtype)
        target[...] = source

    def read(self, array):
        self.calls.append("read")
        assert self.owns(array)
        return np.array(array)

    def wait(self):
        self.calls.append("wait")

    def launch(self, launch):
        self.calls.append("launch")
        self._run(launch)

    def record(self, launches):
        self.graphs.append([launch.kernel.name for launch in launches])

        def replay():
            self.calls.append("replay")
            for launch in launches:
                self._run(launch)

        return replay

    def _run(self, launch):
        kernel = launch.kernel
        assert kernel.threads <= 1024 and kernel.shared_bytes <= self.gpu.shared_bytes
        entry, sizes = compiled(kernel)
        values = [
            (np.uint64(self.address(argument)) if parameter.is_pointer else argument).tobytes()
            for parameter, argument in zip(kernel.parameters, launch.arguments, strict=True)
        ]
        assert [len(value) for value in values] == sizes
        shared = guarded_bytes(kernel.shared_bytes)
        failure = scheduler().launch(
            entry,
            (ctypes.c_char_p * len(values))(*values),
            launch.blocks,
            kernel.threads,
            shared.ctypes,
            ctypes.c_size_t(shared.size),
            self._reverse,
        )
        assert not failure, f"{kernel.name}: {failure.decode()}"
