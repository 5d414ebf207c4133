// The dynamics at the end of each window's row, a block a window. A warp first takes a frame to
// its contours, which stay in shared memory, and then sums one statistic over time.
#include "../common/dynamics.h"
#include "warp.cuh"
#include "window.cuh"

constexpr int LANES = 32, WARPS = THREADS / LANES;

// Of `term(i)` for i below `count`. Whole warps must call this, and so each function below.
template <class Term>
FASTASC_INLINE float sum(int count, Term term) {
    float total = 0.0f;
    for (int i = threadIdx.x % LANES; i < count; i += LANES) total += term(i);
    return warp_sum(total);
}

using Contours = float[CONTOURS][LONGEST_WINDOW];

// Leaves the frame's total amplitude where its loudness will be.
FASTASC_INLINE void follow_spectrum(const float* frame, float peak, int t, Contours& out) {
    float total = 0.0f, first = 0.0f, second = 0.0f, squares = 0.0f;
    for (int band = threadIdx.x % LANES; band < BANDS; band += LANES) {
        const float x = expf(0.5f * (frame[band] - peak)) + AMPLITUDE_FLOOR;
        const float position = band_position(band, BANDS);
        total += x;
        squares += x * x;
        first += x * position;
        second += x * position * position;
    }
    total = warp_sum(total), squares = warp_sum(squares);
    first = warp_sum(first), second = warp_sum(second);
    if (threadIdx.x % LANES) return;
    out[0][t] = total;
    out[1][t] = first / total;
    out[2][t] = spectral_spread(first / total, second / total);
    out[3][t] = spectral_flatness(logf(squares / total / total));
}

// A frame counts by its total amplitude.
FASTASC_INLINE void write_contours(const Contours& contours, int which, int length, float* out) {
    const float *loudness = contours[0], *own = contours[which];
    const float total = sum(length, [&](int t) { return expf(loudness[t]); });
    const auto mean_of = [&](auto term) {
        return sum(length, [&](int t) { return expf(loudness[t]) * term(t); }) / total;
    };
    const auto value = [&](int t) { return own[min(max(t, 0), length - 1)] - own[0]; };
    const auto other = [&](int t) { return which ? loudness[t] : (float)t; };
    const float mean = mean_of(value), other_mean = mean_of(other);
    const auto offset = [&](int t) { return value(t) - mean; };
    const auto partner = [&](int t) { return other(t) - other_mean; };
    const auto change = [&](int t) { return value(t + CONTOUR_STEP) - value(t - CONTOUR_STEP); };

    const float variance = mean_of([&](int t) { return offset(t) * offset(t); });
    const float size = mean_of([&](int t) { return fabsf(change(t)); }), drift = mean_of(change);
    const float product = mean_of([&](int t) { return offset(t) * partner(t); });
    const float partner_variance = mean_of([&](int t) { return partner(t) * partner(t); });
    if (threadIdx.x % LANES) return;
    write_contour(own[0] + mean, variance, size, drift, product, partner_variance,
                  out + which * CONTOUR_STATISTICS);
}

// The level's highest autocorrelation in a range of lags. The later ranges are its change's.
FASTASC_INLINE float rhythm(const float* levels, int length, int range) {
    const float mean = sum(length, [&](int t) { return levels[t] - levels[0]; }) / length;
    const auto x = [&](int t) {
        if (range < LAG_RANGES) return levels[t] - levels[0] - mean;
        return levels[t] - levels[max(t - 1, 0)];
    };
    const auto at = [&](int lag) {
        return sum(length - lag, [&](int t) { return x(t) * x(t + lag); });
    };
    int first = 1;
    for (int i = 0; i < range % LAG_RANGES; i++) first = next_lag_range(first);
    float best = at(first);
    for (int lag = first + 1; lag < next_lag_range(first); lag++) best = fmaxf(best, at(lag));
    return ratio(best, floored_energy(at(0), length));
}

FASTASC_INLINE float persistence(const float* window, int length, int which) {
    const int gap = 1 << which / PERSISTENCE_LAGS, lag = 1 << which % PERSISTENCE_LAGS * 2;
    const auto ripple = [&](int i) { return ripple_at(window + i, i % BANDS, gap); };
    const auto at = [&](int shift) {
        return sum(length * BANDS - shift, [&](int i) { return ripple(i) * ripple(i + shift); });
    };
    return ratio(at(lag * BANDS), floored_energy(at(0), length * BANDS));
}

// With an exponent, `compressed` is as `textures` has left it.
extern "C" __global__ void __launch_bounds__(THREADS)
dynamics(const float* frames, const long long* starts, const long long* lengths,
         const long long* offsets, float exponent, const float* compressed, int width,
         float* output) {
    __shared__ Contours contours;
    __shared__ float levels[LONGEST_WINDOW];
    const float* window = frames + starts[blockIdx.x] * BANDS;
    const int length = (int)lengths[blockIdx.x], warp = threadIdx.x / LANES;
    compressed = exponent ? compressed + offsets[blockIdx.x] * BANDS : window;
    const float peak = largest(window, length * BANDS);
    for (int t = warp; t < length; t += WARPS)
        follow_spectrum(window + t * BANDS, peak, t, contours);
    for (int t = threadIdx.x; t < length; t += THREADS)
        levels[t] = level_of(compressed + t * BANDS);
    __syncthreads();
    float* loudness = contours[0];
    const float loudest = largest(loudness, length);
    for (int t = threadIdx.x; t < length; t += THREADS) loudness[t] = logf(loudness[t] / loudest);
    __syncthreads();

    float* out = output + (blockIdx.x + 1LL) * width - DYNAMICS;
    for (int which = warp; which < CONTOURS; which += WARPS)
        write_contours(contours, which, length, out);
    for (int column = FIRST_RHYTHM + warp; column < DYNAMICS; column += WARPS) {
        const float value = column < FIRST_PERSISTENCE
                                ? rhythm(levels, length, column - FIRST_RHYTHM)
                                : persistence(compressed, length, column - FIRST_PERSISTENCE);
        if (threadIdx.x % LANES == 0) out[column] = value;
    }
}
