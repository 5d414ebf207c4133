// Polyphase resampling of clips of unequal length.
//
// A thread computes REPEATS outputs that lie whole periods of the filter apart, so each tap that it
// loads serves them all. Neighbouring threads take neighbouring outputs.
#include "../common/sampling.h"

// taps[t * up + n % up] is tap t of output n. `thread_offsets` counts the threads before each clip,
// `output_offsets` the outputs.
extern "C" __global__ void resample(const float* samples, const long long* starts,
                                    const long long* lengths, const long long* output_offsets,
                                    const long long* thread_offsets, int clips, const float* taps,
                                    int tap_count, int up, int down, int lead, int stride,
                                    float* output) {
    const long long thread = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (thread >= thread_offsets[clips]) return;
    const int clip = clip_at(thread_offsets, clips, thread), input_stride = stride / up * down;
    const long long index = thread - thread_offsets[clip];
    const long long n = index / stride * stride * REPEATS + index % stride;
    const long long first = n * down / up - lead, length = lengths[clip];
    const float* input = samples + starts[clip] + first;
    const float* filter = taps + n % up;

    float sums[REPEATS] = {};
    const auto convolve = [&](auto sample) {
#pragma unroll 4
        for (int t = 0; t < tap_count; t++) {
            const float tap = filter[t * up];
#pragma unroll
            for (int r = 0; r < REPEATS; r++) sums[r] += tap * sample(r * input_stride + t);
        }
    };
    if (first >= 0 && first + (REPEATS - 1) * input_stride + tap_count <= length)
        convolve([&](int i) { return input[i]; });
    else
        convolve([&](int i) { return first + i >= 0 && first + i < length ? input[i] : 0.0f; });

#pragma unroll
    for (int r = 0; r < REPEATS; r++) {
        const long long target = output_offsets[clip] + n + r * stride;
        if (target < output_offsets[clip + 1]) output[target] = sums[r];
    }
}
