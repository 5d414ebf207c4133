// A hidden layer: the product, the bias, ReLU and dropout in one pass. Only the result is
// written; the backward pass reads the mask off its zeros.
#include "affine.cuh"
#include "dropout.cuh"

// `width` is `units` with padding. The mask is that of step `*first_step + slot` and `layer + 1`.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
forward(const Operand* inputs, const Operand* weights, const float* bias, Operand* outputs,
        int rows, int depth, int pitch, int width, int units, int layer, float dropout,
        unsigned seed, const unsigned* first_step, int slot) {
    const unsigned step = dropout > 0.0f ? *first_step : 0;
    affine_tile({inputs, rows, depth, pitch}, weights, bias, width, blockIdx.x,
                [&](int row, int column, Quad values) {
                    const unsigned key = dropout_key(seed, step + slot, layer + 1);
                    store(outputs + (row * width + column),
                          drop(rectify(values), dropout, key, row * units + column));
                });
}
