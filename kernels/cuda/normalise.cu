// The network's input in inference: the frames normalised, with each clip's edge frames repeated.
// Row r's window is then the slice that starts at row r, so the frames are never stacked.
#include "../common/sampling.h"
#include "quad.cuh"

// Clip c has rows offsets[c] up to offsets[c + 1]: `context` - 1 more than it has frames. Rows are
// padded with zeros to `pitch`, and so are `mean` and `scale`.
extern "C" __global__ void __launch_bounds__(THREADS)
normalise(const float* frames, const long long* starts, const long long* offsets, int clips,
          int bands, int context, const float* mean, const float* scale, long long first_row,
          int rows, int pitch, Operand* inputs) {
    const int index = (blockIdx.x * THREADS + threadIdx.x) * 4, column = index % pitch;
    if (index / pitch >= rows) return;
    const long long row = first_row + index / pitch;
    const int clip = clip_at(offsets, clips, row);
    const long long last = offsets[clip + 1] - offsets[clip] - context;
    const long long frame = min(max(row - offsets[clip] - context / 2, 0LL), last);
    const float* source = frames + (starts[clip] + frame) * bands + column;

    const Quad means = load_quad(mean + column), scales = load_quad(scale + column);
    Quad values = {};
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (column + i < bands) values.at[i] = (source[i] - means.at[i]) * scales.at[i];
    store(inputs + index, values);
}
