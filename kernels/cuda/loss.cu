// The last layer in training: the logits of all heads, their softmax, the multi-level
// cross-entropy (Xu's Eq. 4) and its gradient. Probabilities are never written.
#include "softmax.cuh"

// Head h owns columns head_offsets[h] up to head_offsets[h + 1]. A row's clip is -1 where the last
// batch of an epoch of `frames` has none left. Each row adds to its own loss, so the sum needs no
// atomics.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
loss(const Operand* inputs, const Operand* weights, const float* bias, float* logits, int rows,
     int depth, int pitch, int width, int layer, int heads, const int* head_offsets,
     const float* head_weights, const int* targets, const int* row_clips, long long frames,
     unsigned steps_per_epoch, const unsigned* first_step, int slot, Operand* deltas,
     double* losses) {
    const int row = blockIdx.x * TILE_ROWS + threadIdx.x / ROW_LANES;
    const bool exists = row < rows;
    const int clip = exists ? row_clips[row] : -1;
    const long long shown = (long long)((*first_step + slot) % steps_per_epoch) * rows;
    const float share = 1.0f / (float)min(frames - shown, (long long)rows);
    const double earlier_loss = exists ? losses[row] : 0.0;
    write_logits({inputs, rows, depth, pitch}, weights, bias, logits, width, layer);

    float row_loss = 0.0f;
    for (int head = 0; head < heads; head++) {
        const int classes = exists ? head_offsets[head + 1] - head_offsets[head] : 0;
        const int first = row * width + head_offsets[head];
        const int target = clip < 0 ? -1 : targets[clip * heads + head];
        const float weight = head_weights[head];
        const Softmax p = softmax(logits + first, classes);
        for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES) {
            const float shifted = logits[first + c] - p.peak;
            const float error = expf(shifted) / p.total - (c == target);
            store(deltas + (first + c), clip < 0 ? 0.0f : error * (weight * share));
            if (c == target) row_loss += weight * (logf(p.total) - shifted);
        }
    }
    row_loss = over_row(row_loss, [](float a, float b) { return a + b; });
    if (exists && threadIdx.x % ROW_LANES == 0) losses[row] = earlier_loss + row_loss;
}
