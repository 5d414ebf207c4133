// The gradients of all layers, with the SGD step as their epilogue: a gradient is never written.
// The same pass refreshes the bf16 copy of the weights that the products read.
#include "../common/update.h"
#include "tile.cuh"

// The bias is row `depth` of `parameters` and `velocity`. Tiles of weights come first among a
// launch's blocks, then strips of bias; each layer says where its own start.
struct Layer {
    const Operand* inputs;
    const Operand* deltas;
    float* parameters;
    float* velocity;
    Operand* weights;
    int depth, width, first_tile, first_strip;
    float rate_share;
};

struct Layers {
    Layer at[MAX_LAYERS];
};

// Column sums of the deltas, handed to `finish` like the quads of a product.
template <class Fetch, class Finish>
FASTASC_INLINE void sum_strip(const Layer& layer, int rows, int strip, Fetch fetch, Finish finish) {
    constexpr int ACROSS = STRIP / 4, DOWN = THREADS / ACROSS;
    const int column = strip * STRIP + threadIdx.x % ACROSS * 4;
    const auto fetched = fetch(layer.depth, column);

    Quad sums = {};
    const auto add = [&](Quad part) {
#pragma unroll
        for (int i = 0; i < 4; i++) sums.at[i] += part.at[i];
    };
#pragma unroll 16
    for (int row = threadIdx.x / ACROSS; row < rows; row += DOWN)
        add(load_quad(layer.deltas + (row * layer.width + column)));
    Quad* partial = shared_memory<Quad>();
    partial[threadIdx.x] = sums;
    __syncthreads();
    if (threadIdx.x >= ACROSS) return;
    for (int other = 1; other < DOWN; other++) add(partial[other * ACROSS + threadIdx.x]);
    finish(layer.depth, column, sums, fetched);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
update(const __grid_constant__ Layers layers, int count, int rows, const float* rate,
       float momentum, float weight_decay) {
    const int block = blockIdx.x;
    const bool is_bias = block >= layers.at[0].first_strip;
    int index = count - 1;
    while (block < (is_bias ? layers.at[index].first_strip : layers.at[index].first_tile)) index--;
    const Layer layer = layers.at[index];

    struct State {
        Quad parameters, velocity;
    };
    const float step_size = *rate * layer.rate_share;
    const auto fetch = [&](int row, int column) {
        const int at = row * layer.width + column;
        return State{load_quad(layer.parameters + at), load_quad(layer.velocity + at)};
    };
    const auto descend = [&](int row, int column, Quad gradient, State state) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            state.velocity.at[i] = next_velocity(state.velocity.at[i], state.parameters.at[i],
                                                 gradient.at[i], step_size, momentum, weight_decay);
            state.parameters.at[i] += state.velocity.at[i];
        }
        const int at = row * layer.width + column;
        store(layer.velocity + at, state.velocity);
        store(layer.parameters + at, state.parameters);
        if (sizeof(Operand) < sizeof(float)) store(layer.weights + at, state.parameters);
    };

    if (is_bias) return sum_strip(layer, rows, block - layer.first_strip, fetch, descend);
    multiply_tile(Factor<DEPTH_FIRST>{layer.inputs, layer.depth, rows},
                  Factor<DEPTH_FIRST>{layer.deltas, layer.width, rows}, block - layer.first_tile,
                  fetch, descend);
}
