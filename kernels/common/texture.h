// A texture's statistics, in the order of a row, and how each follows from sums over its window.
// Include after whatever declares logf and sqrtf.
#pragma once
#include "inline.h"

// Ripple i is the curvature across 2^i bands. The change at scale i is the mean of the next 2^i
// frames less that of the last 2^i. Even scales also have an asymmetry and a coherence.
enum {
    RIPPLES = 3,
    SCALES = 6,
    BANDS_PER_GROUP = 3,

    DEVIATION = 0,
    PEAK,
    TROUGH,
    FIRST_RIPPLE,
    FIRST_CHANGE = FIRST_RIPPLE + RIPPLES,
    FIRST_ASYMMETRY = FIRST_CHANGE + SCALES,
    FIRST_COHERENCE = FIRST_ASYMMETRY + SCALES / 2,
    STATISTICS = FIRST_COHERENCE + SCALES / 2
};

// Box and Cox's transform of a power, from (power / the window's peak)^exponent. Near the peak it is
// the logarithm, and far below it levels off.
FASTASC_INLINE float power_law(float raised, float peak, float exponent) {
    return (raised - 1.0f) * (1.0f / exponent) + peak;
}

// The floors keep a steady band, or a window of one frame, from giving noise.
FASTASC_INLINE float floored_size(float size) { return size + 0.02f; }

FASTASC_INLINE float log_size(float size) { return logf(floored_size(size)); }

FASTASC_INLINE float floored_energy(float squares, int frames) { return squares + 1e-3f * frames; }

// From -1 to 1: positive if a band rises faster than it falls. Sums of change × |change| and change².
FASTASC_INLINE float asymmetry(float signed_squares, float squares, int frames) {
    return signed_squares / floored_energy(squares, frames);
}

// The correlation of a band's change with that of the level, which is the mean of all bands.
FASTASC_INLINE float coherence(float products, float squares, float level_squares, int frames) {
    return products / sqrtf(floored_energy(squares, frames) * floored_energy(level_squares, frames));
}
