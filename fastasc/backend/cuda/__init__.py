"""The CUDA backend: kernels compiled at run time and launched through CuPy."""
