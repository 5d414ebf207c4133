"""The CPU kernels, built for AVX2 and FMA."""

include "baseline.pyx"
