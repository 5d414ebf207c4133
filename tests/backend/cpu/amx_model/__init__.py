"""The network's kernels as built for AVX-512 and AMX, on a software model that any CPU can run."""

import os
import subprocess
import sys
import sysconfig
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent
KERNELS = HERE.parents[3] / "kernels"
DIRECTIVES = "wraparound=False,cdivision=True,auto_pickle=False,show_performance_hints=False"
OPTIONS = ("-O1", "-shared", "-fPIC", "-pthread", "-w", "-Wno-psabi", "-D__AVX512F__", "-D__AVX2__")


@cache
def modelled_kernels():
    """With bounds checks. This folder's headers are found before the real ones."""
    with TemporaryDirectory() as folder:
        source, generated, library = (Path(folder, f"model.{end}") for end in ("pyx", "c", "so"))
        source.write_text('include "network.pxi"\n')
        cython = sys.executable, "-m", "cython", "-X", DIRECTIVES, "-I", KERNELS / "cpu"
        subprocess.run([*cython, source], check=True)
        headers = HERE, KERNELS / "cpu", KERNELS / "common", sysconfig.get_path("include")
        linking = ("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ()
        command = [os.environ.get("CC", "cc"), *OPTIONS, *linking, *(f"-I{h}" for h in headers)]
        subprocess.run([*command, generated, "-o", library], check=True)
        spec = spec_from_file_location("model", library)
        kernels = module_from_spec(spec)
        spec.loader.exec_module(kernels)
        return kernels
