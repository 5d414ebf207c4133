// Ends a graph of steps. A graph freezes its kernels' scalars, so the step is counted in memory.

extern "C" __global__ void advance(unsigned* first_step, unsigned steps) { *first_step += steps; }
