// Random numbers as a hash of (seed, step, layer, element). With no state to carry, every device
// and thread count draws the same ones.
#pragma once
#include "inline.h"

// MurmurHash3's 32-bit finaliser: a bijection in which each input bit reaches every output bit.
FASTASC_INLINE unsigned scramble(unsigned x) {
    x = (x ^ (x >> 16)) * 0x85ebca6bu;
    x = (x ^ (x >> 13)) * 0xc2b2ae35u;
    return x ^ (x >> 16);
}

FASTASC_INLINE unsigned derive_key(unsigned key, unsigned index) {
    return scramble(key + (index + 1u) * 0x9e3779b9u);
}

// The key of the mask on the inputs of `layer`. Stream 0 of a seed belongs to the shuffle.
FASTASC_INLINE unsigned dropout_key(unsigned seed, unsigned step, unsigned layer) {
    return derive_key(derive_key(scramble(seed), layer + 1u), step);
}

FASTASC_INLINE unsigned shuffle_key(unsigned seed, unsigned epoch) {
    return derive_key(derive_key(scramble(seed), 0u), epoch);
}

FASTASC_INLINE unsigned dropout_threshold(float rate) {
    return (unsigned)(rate * 4294967296.0f);
}

// `element` is row * width + column within the batch, whatever padding the backend adds.
FASTASC_INLINE int survives_dropout(unsigned key, unsigned element, unsigned threshold) {
    return derive_key(key, element) >= threshold;
}
