"""Runs the CUDA kernels that ship on the CPU, driven by the launch code that ships."""
