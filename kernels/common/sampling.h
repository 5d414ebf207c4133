// Which frame each row of a batch shows. An epoch's order is computed, never stored.
#pragma once
#include "random.h"

// A keyed permutation of [0, count): a Feistel network over the next power of four, applied
// again until the value falls in range.
FASTASC_INLINE long long shuffled(long long position, long long count, unsigned key) {
    int half = 1;
    while ((1LL << (2 * half)) < count) half++;
    const unsigned mask = (1u << half) - 1u;
    do {
        unsigned high = (unsigned)(position >> half), low = (unsigned)position & mask;
        for (unsigned round = 0; round < 4; round++) {
            const unsigned mixed = high ^ (derive_key(derive_key(key, round), low) & mask);
            high = low;
            low = mixed;
        }
        position = ((long long)high << half) | low;
    } while (position >= count);
    return position;
}

// The clip c with offsets[c] <= position < offsets[c + 1].
FASTASC_INLINE int clip_at(const long long* offsets, int clips, long long position) {
    int low = 0, high = clips;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        if (offsets[middle] <= position) low = middle;
        else high = middle;
    }
    return low;
}
