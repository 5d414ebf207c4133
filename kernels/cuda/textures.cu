// Windows of log-mel frames to their textures, a block a window. A thread follows one band through
// time for one kind of statistic; only the compressed window and its levels go to memory.
#include "../common/texture.h"
#include "window.cuh"

constexpr int GROUPS = (BANDS + BANDS_PER_GROUP - 1) / BANDS_PER_GROUP;

// One band of a window, or its level. Past either end, the edge frame repeats.
struct Series {
    const float* values;
    int stride, length;

    FASTASC_INLINE float operator[](int frame) const {
        return values[min(max(frame, 0), length - 1) * stride];
    }

    // How much the change at a scale of `span` frames grows from frame - 1 to frame.
    FASTASC_INLINE float growth(int frame, int span) const {
        const Series& x = *this;
        const float middle = x[frame - 1];
        return ((x[frame - 1 + span] - middle) - (middle - x[frame - 1 - span])) * (1.0f / span);
    }
};

// `out` points to the band's column of a table of STATISTICS × BANDS.
FASTASC_INLINE float write_spread(Series x, float* out) {
    float sum = 0.0f, squares = 0.0f, peak = 0.0f, trough = 0.0f;
    for (int t = 0; t < x.length; t++) sum += x[t] - x[0];
    const float mean = x[0] + sum / x.length;
    for (int t = 0; t < x.length; t++) {
        const float offset = x[t] - mean;
        squares += offset * offset;
        peak = fmaxf(peak, offset);
        trough = fminf(trough, offset);
    }
    out[DEVIATION * BANDS] = log_size(sqrtf(squares / x.length));
    out[PEAK * BANDS] = peak;
    out[TROUGH * BANDS] = trough;
    return mean;
}

FASTASC_INLINE void write_ripple(Series x, int band, int ripple, float* out) {
    float sizes = 0.0f;
    for (const float* at = x.values; at < x.values + x.length * BANDS; at += BANDS)
        sizes += fabsf(ripple_at(at, band, 1 << ripple));
    out[(FIRST_RIPPLE + ripple) * BANDS] = log_size(sizes / x.length);
}

FASTASC_INLINE void write_change(Series x, Series level, int scale, float* out) {
    const int span = 1 << scale, frames = x.length;
    float change = 0.0f, level_change = 0.0f, level_squares = 0.0f;
    float sizes = 0.0f, squares = 0.0f, signed_squares = 0.0f, products = 0.0f;
    for (int t = 1 - span; t < frames; t++) {
        change += x.growth(t, span);
        level_change += level.growth(t, span);
        if (t < 0) continue;
        sizes += fabsf(change);
        squares += change * change;
        signed_squares += change * fabsf(change);
        products += change * level_change;
        level_squares += level_change * level_change;
    }
    out[(FIRST_CHANGE + scale) * BANDS] = log_size(sizes / frames);
    if (scale % 2) return;
    out[(FIRST_ASYMMETRY + scale / 2) * BANDS] = asymmetry(signed_squares, squares, frames);
    out[(FIRST_COHERENCE + scale / 2) * BANDS] =
        coherence(products, squares, level_squares, frames);
}

// The whole block writes a window's values under the power law.
FASTASC_INLINE void compress(const float* window, int count, float exponent, float* out) {
    const float peak = largest(window, count);
    for (int i = threadIdx.x; i < count; i += THREADS)
        out[i] = power_law(expf(exponent * (window[i] - peak)), peak, exponent);
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS)
textures(const float* frames, const long long* starts, const long long* lengths,
         const long long* offsets, const float* cosines, float exponent, float* compressed,
         int width, float* output) {
    __shared__ float levels[LONGEST_WINDOW], means[BANDS], by_band[STATISTICS * BANDS];
    const float* window = frames + starts[blockIdx.x] * BANDS;
    const int length = (int)lengths[blockIdx.x];
    if (exponent) {
        compressed += offsets[blockIdx.x] * BANDS;
        compress(window, length * BANDS, exponent, compressed);
        window = compressed;
    }
    for (int t = threadIdx.x; t < length; t += THREADS) levels[t] = level_of(window + t * BANDS);
    __syncthreads();

    for (int item = threadIdx.x; item < (SCALES + RIPPLES + 1) * BANDS; item += THREADS) {
        const int kind = item / BANDS, band = item % BANDS;
        const Series x = {window + band, BANDS, length};
        if (kind < SCALES) write_change(x, {levels, 1, length}, kind, by_band + band);
        else if (kind < SCALES + RIPPLES) write_ripple(x, band, kind - SCALES, by_band + band);
        else means[band] = write_spread(x, by_band + band);
    }
    __syncthreads();

    float* row = output + (long long)blockIdx.x * width;
    for (int column = threadIdx.x; column < BANDS; column += THREADS) {
        float sum = 0.0f;
        for (int band = 0; band < BANDS; band++)
            sum += means[band] * cosines[band * BANDS + column];
        row[column] = means[column];
        row[BANDS + column] = sum;
    }
    for (int item = threadIdx.x; item < STATISTICS * GROUPS; item += THREADS) {
        const int first = item % GROUPS * BANDS_PER_GROUP;
        const int count = min((int)BANDS_PER_GROUP, BANDS - first);
        float sum = 0.0f;
        for (int i = 0; i < count; i++) sum += by_band[item / GROUPS * BANDS + first + i];
        row[2 * BANDS + item] = sum / count;
    }
}
