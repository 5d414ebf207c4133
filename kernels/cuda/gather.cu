// The network's input in training, for many steps at once: shuffling, stacking, normalising and
// input dropout, a warp a row.
#include "dropout.cuh"
#include "window.cuh"

// The rows that an epoch's last batch lacks are zeros, of clip -1.
extern "C" __global__ void __launch_bounds__(THREADS)
gather(const float* frames, const long long* starts, const long long* offsets, int clips, int bands,
       int context, const float* mean, const float* scale, Operand* inputs, int rows, int width,
       int batch_size, unsigned steps_per_epoch, const unsigned* first_step, float dropout,
       unsigned seed, int* row_clips) {
    const int row = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    const unsigned step = *first_step + row / batch_size, batch_row = row % batch_size;
    const long long position = (long long)(step % steps_per_epoch) * batch_size + batch_row;
    const long long total = offsets[clips];

    int clip = -1;
    if (position < total) {
        const unsigned key = dropout_key(seed, step, 0);
        clip = write_window(frames, starts, offsets, clips, bands, context, mean, scale,
                            shuffled(position, total, shuffle_key(seed, step / steps_per_epoch)),
                            inputs + row * width, width, [&](int column, Quad values) {
                                return drop(values, dropout, key,
                                            batch_row * context * bands + column);
                            });
    } else {
        for (int column = lane * 4; column < width; column += 128)
            store(inputs + (row * width + column), Quad{});
    }
    if (lane == 0) row_clips[row] = clip;
}
