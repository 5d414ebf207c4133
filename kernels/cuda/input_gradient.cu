// The loss's gradient at the network's inputs, as a plain float32 matrix of `columns`. Inputs may
// be of either sign, so their dropout mask is drawn again.
#include "dropout.cuh"
#include "tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
input_gradient(const Operand* deltas, const Operand* weights, float* matrix, int rows, int depth,
               int width, int columns, float dropout, unsigned seed, unsigned step) {
    multiply_tile(
        Factor<DEPTH_LAST>{deltas, rows, depth}, Factor<DEPTH_LAST>{weights, width, depth},
        blockIdx.x, [&](int row, int column) { return row * columns + column; },
        [&](int, int column, Quad sums, int element) {
            const Quad kept = drop(sums, dropout, dropout_key(seed, step, 0), element);
            store_some(matrix + element, kept, columns - column);
        });
}
