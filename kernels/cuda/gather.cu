// The network's input in training, for many steps at once: shuffling, stacking, mixup, jitter,
// normalising and input dropout, a warp a row. The stacked frames exist only as these batches.
#include "../common/augment.h"
#include "dropout.cuh"

// A window is a contiguous slice of the frames, of which [low, high) is inside its clip.
struct Window {
    const float* values;
    int target, low, high, bands;

    FASTASC_INLINE float operator[](int column) const {
        while (column < low) column += bands;
        while (column >= high) column -= bands;
        return values[column];
    }
};

// `mean`, `scale` and `jitter` are repeated for each frame of the window and padded with zeros to
// `width`. `row_clips` gets each row's clip and its partner's, or with `by_frame` their frames. The
// rows that an epoch's last batch lacks are zeros, of clip -1.
extern "C" __global__ void __launch_bounds__(THREADS)
gather(const float* frames, const long long* starts, const long long* offsets, int clips, int bands,
       int context, const float* mean, const float* scale, const float* jitter, Operand* inputs,
       int rows, int width, int batch_size, unsigned steps_per_epoch, const unsigned* first_step,
       int shuffles, int by_frame, float mixup, float dropout, unsigned seed, int* row_clips) {
    const int row = blockIdx.x * (THREADS / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    const unsigned step = *first_step + row / batch_size, batch_row = row % batch_size;
    const long long shown = (long long)(step % steps_per_epoch) * batch_size + batch_row;
    const long long total = offsets[clips];
    if (shown >= total) {
        for (int column = lane * 4; column < width; column += 128)
            store(inputs + (row * width + column), Quad{});
        if (lane < 2) row_clips[2 * row + lane] = -1;
        return;
    }

    const auto locate = [&](unsigned order) {
        const long long position = shuffles ? shuffled(shown, total, order) : shown;
        const int clip = clip_at(offsets, clips, position), before = context / 2;
        const long long frame = position - offsets[clip], remaining = offsets[clip + 1] - position;
        return Window{frames + (starts[clip] + frame - before) * bands,
                      by_frame ? (int)position : clip,
                      (int)max(before - frame, 0LL) * bands,
                      (int)min(before + remaining, (long long)context) * bands, bands};
    };
    const Window own = locate(shuffle_key(seed, step / steps_per_epoch));
    const Window partner = mixup > 0.0f ? locate(partner_key(seed, step / steps_per_epoch)) : own;
    if (lane < 2) row_clips[2 * row + lane] = lane ? partner.target : own.target;

    const float share = partner_share(seed, step, batch_row, mixup);
    const float draw = jitter_draw(seed, step, batch_row);
    const unsigned key = dropout_key(seed, step, 0);
#pragma unroll 4
    for (int column = lane * 4; column < width; column += 128) {
        const Quad means = load_quad(mean + column), scales = load_quad(scale + column);
        const Quad jitters = load_quad(jitter + column);
        Quad values;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float value = own[column + i];
            if (mixup > 0.0f) value += share * (partner[column + i] - value);
            values.at[i] = (value + draw * jitters.at[i] - means.at[i]) * scales.at[i];
        }
        store(inputs + (row * width + column),
              drop(values, dropout, key, batch_row * context * bands + column));
    }
}
