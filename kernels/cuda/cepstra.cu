// Log-mel frames to MFCCs. A block transforms FRAMES frames of a clip with their margins into shared
// memory, and takes the deltas and accelerations from there.
#include "../common/sampling.h"

FASTASC_INLINE long long first_neighbour(long long frame, long long length) {
    return max(min(frame - DELTA_FRAMES / 2, length - DELTA_FRAMES), 0LL);
}

// `block_offsets` counts the blocks before each clip, `offsets` the frames.
extern "C" __global__ void __launch_bounds__(THREADS)
cepstra(const float* frames, const long long* starts, const long long* offsets,
        const long long* block_offsets, int clips, int bands, const float* basis,
        const float* slopes, float* output) {
    constexpr int ROWS = FRAMES + DELTA_FRAMES - 1;
    __shared__ float near[ROWS][COUNT];
    const int clip = clip_at(block_offsets, clips, blockIdx.x);
    const long long length = offsets[clip + 1] - offsets[clip];
    const long long first = (blockIdx.x - block_offsets[clip]) * FRAMES;
    const long long low = first_neighbour(first, length);

    for (int i = threadIdx.x; i < ROWS * COUNT; i += THREADS) {
        const float* frame = frames + (starts[clip] + min(low + i / COUNT, length - 1)) * bands;
        float sum = 0.0f;
        for (int band = 0; band < bands; band++) sum += frame[band] * basis[band * COUNT + i % COUNT];
        near[i / COUNT][i % COUNT] = sum;
    }
    __syncthreads();

    for (int i = threadIdx.x; i < FRAMES * COUNT && first + i / COUNT < length; i += THREADS) {
        const long long frame = first + i / COUNT;
        const int c = i % COUNT, row = (int)(first_neighbour(frame, length) - low);
        float delta = 0.0f, acceleration = 0.0f;
#pragma unroll
        for (int n = 0; n < DELTA_FRAMES; n++) {
            delta += slopes[n] * near[row + n][c];
            acceleration += slopes[DELTA_FRAMES + n] * near[row + n][c];
        }
        float* out = output + (offsets[clip] + frame) * 3 * COUNT + c;
        out[0] = near[frame - low][c];
        out[COUNT] = delta;
        out[2 * COUNT] = acceleration;
    }
}
