// The multi-level cross-entropy (Xu's Eq. 4) and its gradient. Probabilities are never written.
//
// A Target is an int, the class of a softmax head, or a float, the probability of a class. With
// SIGMOID, each class has a binary cross-entropy of its own.
#pragma once
#include "softmax.cuh"

// Head h owns columns head_offsets[h] up to head_offsets[h + 1].
struct Objective {
    int heads;
    const int* head_offsets;
    const float* head_weights;
    const Target* targets;
};

// One head's truth for each of its classes: that of `clip`, but for the `share` of its partner's.
template <class Kind>
struct Truth;

template <>
struct Truth<int> {
    int own, other;
    float share;

    static FASTASC_INLINE Truth of(const int* targets, const int*, int heads, int head, int clip,
                                   int partner, float share) {
        if (clip < 0) return {-1, -1, share};
        return {targets[clip * heads + head], targets[partner * heads + head], share};
    }
    FASTASC_INLINE float operator[](int c) const {
        return (c == own) * (1.0f - share) + (c == other) * share;
    }
    FASTASC_INLINE float total(int) const { return 1.0f; }
};

template <>
struct Truth<float> {
    const float *own, *other;
    float share;

    static FASTASC_INLINE Truth of(const float* targets, const int* head_offsets, int heads,
                                   int head, int clip, int partner, float share) {
        const long long columns = head_offsets[heads];
        targets += head_offsets[head];
        return {targets + max(clip, 0) * columns, targets + max(partner, 0) * columns, share};
    }
    FASTASC_INLINE float operator[](int c) const { return own[c] + share * (other[c] - own[c]); }
    FASTASC_INLINE float total(int classes) const {
        float sum = 0.0f;
        for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES) sum += (*this)[c];
        return over_row(sum, [](float a, float b) { return a + b; });
    }
};

// Returns a row's loss, and writes the gradient of the mean of all the rows'. A clip of -1 has no
// truth. The whole warp must call it.
template <class Delta>
FASTASC_INLINE float row_loss(Objective objective, const float* logits, Delta* deltas, int row,
                              int rows, int width, int clip, int partner, float share) {
    const auto [heads, head_offsets, head_weights, targets] = objective;
    float loss = 0.0f;
    for (int head = 0; head < heads; head++) {
        const int classes = row < rows ? head_offsets[head + 1] - head_offsets[head] : 0;
        const int first = row * width + head_offsets[head];
        const auto truths =
            Truth<Target>::of(targets, head_offsets, heads, head, clip, partner, share);
        const float weight = head_weights[head];
        if constexpr (SIGMOID) {
            for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES) {
                const float x = logits[first + c], truth = truths[c];
                const float error = sigmoid(x) - truth;
                store(deltas + (first + c), clip < 0 ? 0.0f : error * (weight / rows));
                loss += weight * (fmaxf(x, 0.0f) - truth * x + log1pf(expf(-fabsf(x))));
            }
        } else {
            const Softmax p = softmax(logits + first, classes);
            const float mass = truths.total(classes);
            for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES) {
                const float shifted = logits[first + c] - p.peak, truth = truths[c];
                const float error = expf(shifted) / p.total * mass - truth;
                store(deltas + (first + c), clip < 0 ? 0.0f : error * (weight / rows));
                if (truth > 0.0f) loss += weight * truth * (logf(p.total) - shifted);
            }
        }
    }
    return over_row(clip < 0 ? 0.0f : loss, [](float a, float b) { return a + b; });
}
