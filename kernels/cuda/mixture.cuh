// What the two kernels of Gaussian mixtures share. A thread takes a frame, so a warp reads each
// parameter once.
#pragma once
#include "../common/sampling.h"

FASTASC_INLINE const float* frame_at(const float* frames, const long long* starts,
                                     const long long* offsets, int clips, int dims,
                                     long long position) {
    const int clip = clip_at(offsets, clips, position);
    return frames + (starts[clip] + position - offsets[clip]) * dims;
}

// A component's weighted log-density.
FASTASC_INLINE float density(const float* frame, const float* means, const float* scales,
                             const float* peaks, int dims, long long component) {
    float sum = peaks[component];
#pragma unroll 4
    for (int dim = 0; dim < dims; dim++) {
        const long long i = component * dims + dim;
        const float distance = (frame[dim] - means[i]) * scales[i];
        sum -= distance * distance;
    }
    return sum;
}

// The logarithm of a sum of exponentials, a term at a time.
struct LogSum {
    float peak = -3.4e38f, total = 0.0f;

    FASTASC_INLINE void add(float term) {
        const float smaller = expf(-fabsf(term - peak));
        total = term > peak ? total * smaller + 1.0f : total + smaller;
        peak = fmaxf(peak, term);
    }
    FASTASC_INLINE float value() const { return peak + logf(total); }
};
