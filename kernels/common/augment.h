// What each row of a batch is mixed with, and how much louder it is made.
#pragma once
#include "sampling.h"

// An epoch's partners come in an order of their own. The shuffle's rounds take indices 0 to 3.
FASTASC_INLINE unsigned partner_key(unsigned seed, unsigned epoch) {
    return derive_key(shuffle_key(seed, epoch), 4u);
}

// From a stream that no layer's dropout reaches.
FASTASC_INLINE unsigned augment_bits(unsigned seed, unsigned step, unsigned draw) {
    return derive_key(derive_key(derive_key(scramble(seed), 0x80000000u), step), draw);
}

// The partner's share of the row and of its targets: uniform from 0 up to `mixup`.
FASTASC_INLINE float partner_share(unsigned seed, unsigned step, unsigned row, float mixup) {
    return (float)(augment_bits(seed, step, 2u * row) >> 8) * (mixup / 16777216.0f);
}

// Nearly normal, with mean 0 and deviation 1: the sum of four random bytes.
FASTASC_INLINE float jitter_draw(unsigned seed, unsigned step, unsigned row) {
    const unsigned bits = augment_bits(seed, step, 2u * row + 1u);
    const unsigned sum = (bits & 255u) + (bits >> 8 & 255u) + (bits >> 16 & 255u) + (bits >> 24);
    return ((float)sum - 510.0f) / 147.8f;
}
