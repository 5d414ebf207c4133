// What a block needs of its window of frames, for both textures and dynamics.
#pragma once
#include "../common/inline.h"

// The whole block must call it.
FASTASC_INLINE float largest(const float* values, int count) {
    __shared__ float peaks[THREADS];
    float peak = values[0];
    for (int i = threadIdx.x; i < count; i += THREADS) peak = fmaxf(peak, values[i]);
    peaks[threadIdx.x] = peak;
    __syncthreads();
    for (int i = 0; i < THREADS; i++) peak = fmaxf(peak, peaks[i]);
    __syncthreads();
    return peak;
}

FASTASC_INLINE float level_of(const float* frame) {
    float sum = 0.0f;
    for (int band = 0; band < BANDS; band++) sum += frame[band];
    return sum / BANDS;
}

// The curvature at a band, across `gap` bands. Past either end, the edge band repeats.
FASTASC_INLINE float ripple_at(const float* x, int band, int gap) {
    return (x[min(gap, BANDS - 1 - band)] - x[0]) - (x[0] - x[-min(gap, band)]);
}
