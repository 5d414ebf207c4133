"""The CPU kernels, built for AVX-512."""

include "baseline.pyx"
