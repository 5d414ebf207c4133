// A tile of inputs · weights + bias, which hidden layers and heads share.
#pragma once
#include "tile.cuh"

// Calls finish(row, column, values) on each quad.
template <class Finish>
FASTASC_INLINE void affine_tile(Factor<DEPTH_LAST> inputs, const Operand* weights,
                                const float* bias, int width, int tile, Finish finish) {
    multiply_tile(
        inputs, Factor<DEPTH_FIRST>{weights, width, inputs.depth}, tile,
        [&](int, int column) { return load_quad(bias + column); },
        [&](int row, int column, Quad sums, Quad offsets) {
#pragma unroll
            for (int i = 0; i < 4; i++) sums.at[i] += offsets.at[i];
            finish(row, column, sums);
        });
}

// All the tiles of a block's rows, so that it can normalise them without a second launch.
FASTASC_INLINE void write_logits(Factor<DEPTH_LAST> inputs, const Operand* weights,
                                 const float* bias, float* logits, int width) {
    const int tiles = tiles_across(width);
    for (int across = 0; across < tiles; across++) {
        affine_tile(inputs, weights, bias, width, blockIdx.x * tiles + across,
                    [&](int row, int column, Quad values) {
                        store(logits + (row * width + column), values);
                    });
        __syncthreads();
    }
}

// ReLU: Xu's Eq. 1.
FASTASC_INLINE Quad rectify(Quad values) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (values.at[i] < 0.0f) values.at[i] = 0.0f;  // fmaxf would hide a NaN
    return values;
}
