"""Hand-written kernels, one operation a file."""
