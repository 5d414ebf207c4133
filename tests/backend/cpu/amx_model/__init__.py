"""The kernels as built for AVX-512 and AMX, on a software model that any CPU can run."""

import os
import subprocess
import sys
import sysconfig
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from fastasc.backend.cpu import machine

HERE = Path(__file__).parent
KERNELS = HERE.parents[3] / "kernels"
DIRECTIVES = "wraparound=False,cdivision=True,auto_pickle=False,show_performance_hints=False"
OPTIONS = ("-O1", "-shared", "-fPIC", "-pthread", "-w", "-Wno-psabi", "-D__AVX512F__")
# Kernels cannot raise, so the model's bounds checks only warn.
STRICT_BOUNDS = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@cache
def modelled_kernels():
    """With bounds checks. This folder's headers are found before the real ones."""
    with TemporaryDirectory() as folder:
        source, generated, library = (Path(folder, f"model.{end}") for end in ("pyx", "c", "so"))
        source.write_text('include "baseline.pyx"\n')
        cython = sys.executable, "-m", "cython", "-X", DIRECTIVES, "-I", KERNELS / "cpu"
        subprocess.run([*cython, source], check=True)
        headers = HERE, KERNELS / "cpu", KERNELS / "common", sysconfig.get_path("include")
        linking = ("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ()
        including = "-include", HERE / "immintrin.h", *(f"-I{folder}" for folder in headers)
        command = [os.environ.get("CC", "cc"), *OPTIONS, *linking, *including]
        subprocess.run([*command, generated, "-o", library], check=True)
        spec = spec_from_file_location("model", library)
        kernels = module_from_spec(spec)
        spec.loader.exec_module(kernels)
        return kernels


def load_only(kernels, monkeypatch):
    monkeypatch.setattr(machine, "instruction_sets", lambda: ("avx512",))
    monkeypatch.setattr(machine, "_load", lambda _: kernels)
