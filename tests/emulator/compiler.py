"""Builds the scheduler, and each kernel's own source, with the host's C++ compiler."""

import atexit
import ctypes
import os
import shutil
import subprocess
from functools import cache
from itertools import takewhile
from pathlib import Path
from tempfile import mkdtemp
from uuid import uuid4

HERE = Path(__file__).parent
OPTIONS = (
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE"),
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-Wno-unknown-pragmas"),
)
ENTRIES = """
#pragma GCC visibility push(default)
extern "C" void entry(void** values) {{ call({name}, values); }}
extern "C" const unsigned* sizes() {{ return sizes_of({name}); }}
"""


@cache
def folder():
    path = Path(mkdtemp())
    atexit.register(shutil.rmtree, path)
    return path


def build(source, *options):
    library = folder() / f"{uuid4().hex}.so"
    command = [os.environ.get("CXX", "c++"), *OPTIONS, "-I", HERE, "-o", library, "-x", "c++", "-"]
    subprocess.run([*command, "-x", "none", *options], input=source.encode(), check=True)
    return ctypes.PyDLL(library)


@cache
def scheduler():
    library = build('#include "scheduler.cpp"', "-O2")
    library.launch.restype = ctypes.c_char_p
    return library


@cache
def compiled(kernel):
    """The kernel's entry point, and the size of each of its parameters."""
    source = '#include "cuda.h"\n' + kernel.source + ENTRIES.format(name=kernel.name)
    # Hidden, or kernels of one name would share their symbols and static memory.
    library = build(source, "-fvisibility=hidden", scheduler()._name)
    library.sizes.restype = ctypes.POINTER(ctypes.c_uint)
    return library.entry, list(takewhile(bool, library.sizes()))
