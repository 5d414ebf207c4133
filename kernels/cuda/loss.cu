// The last layer in training: the logits of all heads, their softmax, the multi-level
// cross-entropy (Xu's Eq. 4) and its gradient. Probabilities are never written.
#include "../common/augment.h"
#include "softmax.cuh"

// Head h owns columns head_offsets[h] up to head_offsets[h + 1]. A row has a clip and a partner,
// which are -1 where the last batch of an epoch has none left. Each row adds to its own loss, so
// the sum needs no atomics.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
loss(const Operand* inputs, const Operand* weights, const float* bias, float* logits, int rows,
     int depth, int pitch, int width, int heads, const int* head_offsets,
     const float* head_weights, const int* targets, const int* row_clips,
     const unsigned* first_step, int slot, float mixup, unsigned seed, Operand* deltas,
     double* losses) {
    const int row = blockIdx.x * TILE_ROWS + threadIdx.x / ROW_LANES;
    const bool exists = row < rows;
    const int clip = exists ? row_clips[2 * row] : -1;
    const int partner = exists ? row_clips[2 * row + 1] : -1;
    const float share = partner_share(seed, *first_step + slot, row, mixup);
    const double earlier_loss = exists ? losses[row] : 0.0;
    write_logits({inputs, rows, depth, pitch}, weights, bias, logits, width);

    float row_loss = 0.0f;
    for (int head = 0; head < heads; head++) {
        const int classes = exists ? head_offsets[head + 1] - head_offsets[head] : 0;
        const int first = row * width + head_offsets[head];
        const int target = clip < 0 ? -1 : targets[clip * heads + head];
        const int other = clip < 0 ? -1 : targets[partner * heads + head];
        const float weight = head_weights[head];
        const Softmax p = softmax(logits + first, classes);
        for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES) {
            const float shifted = logits[first + c] - p.peak;
            const float truth = (c == target) * (1.0f - share) + (c == other) * share;
            const float error = expf(shifted) / p.total - truth;
            store(deltas + (first + c), clip < 0 ? 0.0f : error * (weight / rows));
            if (truth > 0.0f) row_loss += weight * truth * (logf(p.total) - shifted);
        }
    }
    row_loss = over_row(row_loss, [](float a, float b) { return a + b; });
    if (exists && threadIdx.x % ROW_LANES == 0) losses[row] = earlier_loss + row_loss;
}
