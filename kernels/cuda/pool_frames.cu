// Pools of frames over time, a thread a value. Neighbouring threads read neighbouring columns.
#include "../common/pooling.h"
#include "../common/sampling.h"

// `offsets` counts the output's rows before each clip, and `pool_of` has each column's pool.
extern "C" __global__ void __launch_bounds__(THREADS)
pool_frames(const float* frames, const long long* starts, const long long* lengths,
            const long long* offsets, int clips, int bands, const int* table, const int* pool_of,
            int width, int stride, float* output) {
    const long long index = (long long)blockIdx.x * THREADS + threadIdx.x, row = index / width;
    if (row >= offsets[clips]) return;
    const int clip = clip_at(offsets, clips, row), column = (int)(index % width);
    const Pooling pool = ((const Pooling*)table)[pool_of[column]];
    const float* values = frames + starts[clip] * bands + (pool.source + column - pool.target);
    const long long first = (row - offsets[clip]) * stride + pool.first, last = lengths[clip] - 1;
    const auto at = [&](int tap) {
        return values[min(max(first + tap * pool.step, 0LL), last) * bands];
    };

    float result = pool.kind == POOL_MAX || pool.kind == POOL_MIN ? at(0) : 0.0f;
    for (int tap = 0; tap < pool.count; tap++) {
        const float value = at(tap);
        if (pool.kind == POOL_MAX) result = fmaxf(result, value);
        else if (pool.kind == POOL_MIN) result = fminf(result, value);
        else if (pool.kind == POOL_FLUX) result += fabsf(value - at(tap - 1));
        else if (pool.kind == POOL_RISE) result += value - at(tap - pool.count);
        else if (pool.kind == POOL_FALL) result += at(tap - pool.count) - value;
        else result += value;
    }
    if (pool.kind != POOL_MAX && pool.kind != POOL_MIN) result /= pool.count;
    if (pool.kind == POOL_ROOT) result = sqrtf(result);
    if (pool.kind == POOL_RISE || pool.kind == POOL_FALL) result *= fmaxf(result, 0.0f);
    output[index] = result;
}
