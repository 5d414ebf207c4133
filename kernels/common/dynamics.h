// The dynamics of a window, in the order of a row, and how each follows from sums over it.
#pragma once
#include "texture.h"

// The contours are the frames' loudness, centroid, spread and flatness.
enum {
    CONTOURS = 4,
    CONTOUR_STATISTICS = 5,
    CONTOUR_STEP = 2,  // a contour's change is from so many frames before to so many after
    LAG_RANGES = 10,
    LONGEST_LAG = 92,
    PERSISTENCE_LAGS = 3,  // of 1, 4 and 16 frames

    FIRST_RHYTHM = CONTOURS * CONTOUR_STATISTICS,
    FIRST_PERSISTENCE = FIRST_RHYTHM + 2 * LAG_RANGES,
    DYNAMICS = FIRST_PERSISTENCE + RIPPLES * PERSISTENCE_LAGS
};

// As a share of the window's peak. It gives a silent frame a spectrum.
#define AMPLITUDE_FLOOR 1e-9f

// A ratio of at most 1, brought to the size of the other statistics.
FASTASC_INLINE float ratio(float part, float whole) { return 4.0f * part / whole; }

FASTASC_INLINE int next_lag_range(int lag) { return lag + (lag + 1) / 2; }

// From -5 to 5.
FASTASC_INLINE float band_position(int band, int bands) { return (band + 0.5f) * 10 / bands - 5; }

// From the means of the position and of its square, weighted by amplitude.
FASTASC_INLINE float spectral_spread(float centroid, float squares) {
    return 2.0f * sqrtf(squares - centroid * centroid + 0.01f);
}

// From the logarithm of the sum of the squares of the bands' shares.
FASTASC_INLINE float spectral_flatness(float log_squares) { return -2.5f * log_squares; }

FASTASC_INLINE float floored_variance(float variance) { return variance + 0.01f; }

// From weighted means: of the contour, of its offset's square, of its change's size, of its change,
// and of its offset times its partner's, whose variance comes last.
FASTASC_INLINE void write_contour(float mean, float variance, float size, float change,
                                  float product, float partner_variance, float* out) {
    size += 0.05f;  // or the drift of a steady contour would be its rounding errors
    out[0] = mean;
    out[1] = logf(floored_variance(variance));
    out[2] = 2.0f * logf(size);
    out[3] = ratio(change, size);
    out[4] = ratio(product, sqrtf(floored_variance(variance) * floored_variance(partner_variance)));
}
