"""Builds the CPU kernels, once for each instruction set. The metadata is in pyproject.toml."""

import os
import sysconfig

from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("FASTASC_BOUNDS_CHECKS") == "1"

INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mbmi", "-mbmi2"]
    INSTRUCTION_SETS["avx512"] = [
        *INSTRUCTION_SETS["avx2"],
        "-mavx512f",
        "-mprefer-vector-width=512",
    ]

# Python's own flags include -fwrapv, which keeps loops from being vectorised.
FLAGS = ["-O3", "-g0", "-pthread", "-fno-wrapv"]
FLAGS += ["-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]

extensions = [
    Extension(
        f"fastasc.kernels.cpu.{name}",
        [f"kernels/cpu/{name}.pyx"],
        include_dirs=["kernels/common", "kernels/cpu"],
        # Tiles stay in registers only if `inline` is an order.
        define_macros=[("CYTHON_INLINE", "inline __attribute__((always_inline))")],
        extra_compile_args=[*FLAGS, *flags, "-Wno-unused-function"],
        extra_link_args=["-pthread"],
    )
    for name, flags in INSTRUCTION_SETS.items()
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/checked" if CHECKED else "build/unchecked",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "show_performance_hints": not CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            # All that calls share is counted atomically, and kernels run without the GIL anyway.
            "freethreading_compatible": True,
        },
    ),
    # Forced, because setuptools notices neither a changed header nor a changed switch.
    options={"build_ext": {"parallel": len(extensions), "force": True}},
)
