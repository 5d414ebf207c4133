// The multi-level cross-entropy (Xu's Eq. 4) and its gradient. Probabilities are never written.
#pragma once
#include "softmax.cuh"

// Head h owns columns head_offsets[h] up to head_offsets[h + 1].
struct Objective {
    int heads;
    const int* head_offsets;
    const float* head_weights;
    const int* targets;
};

// Returns a row's loss, and writes the gradient of the mean of all the rows'. The truth is the
// class of `clip`, but for the `share` of its partner's. A clip of -1 has none. The whole warp
// must call it.
template <class Delta>
FASTASC_INLINE float row_loss(Objective objective, const float* logits, Delta* deltas, int row,
                              int rows, int width, int clip, int partner, float share) {
    const auto [heads, head_offsets, head_weights, targets] = objective;
    float loss = 0.0f;
    for (int head = 0; head < heads; head++) {
        const int classes = row < rows ? head_offsets[head + 1] - head_offsets[head] : 0;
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
            if (truth > 0.0f) loss += weight * truth * (logf(p.total) - shifted);
        }
    }
    return over_row(loss, [](float a, float b) { return a + b; });
}
