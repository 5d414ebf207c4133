// The loss's gradient, carried back through one layer's weights and through the ReLU and the
// dropout that made its inputs. An input is positive exactly where both let it pass.
#include "tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
backward(const Operand* deltas, const Operand* weights, const Operand* inputs,
         Operand* input_deltas, int rows, int depth, int width, float dropout) {
    const float keep = 1.0f / (1.0f - dropout);
    multiply_tile(
        Factor<DEPTH_LAST>{deltas, rows, depth}, Factor<DEPTH_LAST>{weights, width, depth},
        blockIdx.x,
        [&](int row, int column) { return load_quad(inputs + (row * width + column)); },
        [&](int row, int column, Quad sums, Quad passed) {
#pragma unroll
            for (int i = 0; i < 4; i++) sums.at[i] = passed.at[i] > 0.0f ? sums.at[i] * keep : 0.0f;
            store(input_deltas + (row * width + column), sums);
        });
}
