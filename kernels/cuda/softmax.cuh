// Softmax in a block that owns TILE_ROWS whole rows, and the sigmoid. A few neighbouring lanes work
// on each row.
#pragma once
#include "quad.cuh"

constexpr int ROW_LANES = THREADS / TILE_ROWS;
static_assert(ROW_LANES >= 1 && ROW_LANES <= 32);

// Combines a value over the lanes of a row. The whole warp must call it.
template <class T, class Combine>
FASTASC_INLINE T over_row(T value, Combine combine) {
#pragma unroll
    for (int distance = ROW_LANES / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
    return value;
}

// A class's probability is exp(logit - peak) / total.
struct Softmax {
    float peak, total;
};

FASTASC_INLINE Softmax softmax(const float* logits, int classes) {
    float peak = -3.4e38f, total = 0.0f;
    for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES)
        peak = fmaxf(peak, logits[c]);
    peak = over_row(peak, [](float a, float b) { return fmaxf(a, b); });
    for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES)
        total += expf(logits[c] - peak);
    return {peak, over_row(total, [](float a, float b) { return a + b; })};
}

FASTASC_INLINE float sigmoid(float logit) { return 1.0f / (1.0f + expf(-logit)); }
