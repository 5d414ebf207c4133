// Inverted dropout on a quad.
#pragma once
#include "../common/random.h"
#include "quad.cuh"

// `element` numbers the quad's first value within its batch.
FASTASC_INLINE Quad drop(Quad values, float rate, unsigned key, unsigned element) {
    if (rate == 0.0f) return values;
    const unsigned threshold = dropout_threshold(rate);
    const float keep = 1.0f / (1.0f - rate);
#pragma unroll
    for (int i = 0; i < 4; i++)
        values.at[i] = survives_dropout(key, element + i, threshold) ? values.at[i] * keep : 0.0f;
    return values;
}
