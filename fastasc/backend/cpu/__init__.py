"""The CPU backend, on the Cython kernels."""
