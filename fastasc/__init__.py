"""Acoustic scene classifiers on hand-written CuPy and Cython kernels."""
