// Copies clips that lie anywhere in one array end to end, a thread a value.
#include "../common/sampling.h"

extern "C" __global__ void __launch_bounds__(THREADS)
pack(const float* values, const long long* starts, const long long* offsets, int clips, int width,
     float* output) {
    const long long index = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (index >= offsets[clips] * width) return;
    const int clip = clip_at(offsets, clips, index / width);
    output[index] = values[index + (starts[clip] - offsets[clip]) * width];
}
