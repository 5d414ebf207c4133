"""Builds the scheduler, and each kernel's own source, with the host's C++ compiler."""

import ctypes
import os
import subprocess
from functools import cache
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent
OPTIONS = (
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE"),
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-Wno-unknown-pragmas"),
)
ENTRIES = """
extern "C" void entry(void** values) {{ call({name}, values); }}
extern "C" const unsigned* sizes() {{ return sizes_of({name}); }}
"""


def build(source, *options, mode=ctypes.RTLD_LOCAL):
    with TemporaryDirectory() as folder:
        library = Path(folder) / "library.so"
        command = [os.environ.get("CXX", "c++"), *OPTIONS, *options, "-I", HERE, "-o", library]
        subprocess.run([*command, "-x", "c++", "-"], input=source.encode(), check=True)
        return ctypes.PyDLL(library, mode)


@cache
def scheduler():
    library = build('#include "scheduler.cpp"', "-O2", mode=ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


@cache
def compiled(kernel):
    """The kernel's entry point, and the size of each of its parameters."""
    scheduler()
    source = '#include "cuda.h"\n' + kernel.source + ENTRIES.format(name=kernel.name)
    # Without these, kernels of one name would share their symbols and static memory.
    library = build(source, "-fno-gnu-unique", "-Wl,-Bsymbolic")
    library.sizes.restype = ctypes.POINTER(ctypes.c_uint)
    return library.entry, list(takewhile(bool, library.sizes()))
