// The network's input in training, for many steps at once: shuffling, stacking, normalising and
// input dropout, a warp a row. The stacked frames exist only as these batches.
#include "../common/sampling.h"
#include "dropout.cuh"

// `mean` and `scale` are repeated for each frame of the window and padded with zeros to `width`.
// The rows that an epoch's last batch lacks are zeros, of clip -1.
extern "C" __global__ void __launch_bounds__(THREADS)
gather(const float* frames, const long long* starts, const long long* offsets, int clips, int bands,
       int context, const float* mean, const float* scale, Operand* inputs, int rows, int width,
       int batch_size, unsigned steps_per_epoch, const unsigned* first_step, float dropout,
       unsigned seed, int* row_clips) {
    const int row = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    const unsigned step = *first_step + row / batch_size, batch_row = row % batch_size;
    const long long shown = (long long)(step % steps_per_epoch) * batch_size + batch_row;
    const long long total = offsets[clips];
    if (shown >= total) {
        for (int column = lane * 4; column < width; column += 128)
            store(inputs + (row * width + column), Quad{});
        if (lane == 0) row_clips[row] = -1;
        return;
    }

    const long long position = shuffled(shown, total, shuffle_key(seed, step / steps_per_epoch));
    const int clip = clip_at(offsets, clips, position), before = context / 2;
    if (lane == 0) row_clips[row] = clip;
    // A window is a contiguous slice of the frames, of which [low, high) is inside the clip.
    const long long frame = position - offsets[clip], remaining = offsets[clip + 1] - position;
    const float* window = frames + (starts[clip] + frame - before) * bands;
    const int low = (int)max(before - frame, 0LL) * bands;
    const int high = (int)min(before + remaining, (long long)context) * bands;

    const unsigned key = dropout_key(seed, step, 0);
#pragma unroll 4
    for (int column = lane * 4; column < width; column += 128) {
        const Quad means = load_quad(mean + column), scales = load_quad(scale + column);
        Quad values;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int source = column + i;
            while (source < low) source += bands;
            while (source >= high) source -= bands;
            values.at[i] = (window[source] - means.at[i]) * scales.at[i];
        }
        store(inputs + (row * width + column),
              drop(values, dropout, key, batch_row * context * bands + column));
    }
}
