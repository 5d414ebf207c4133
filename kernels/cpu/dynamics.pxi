# A window's dynamics, which `Textures` adds to its row: how the whole spectrum moves and repeats.
#
# Series over time are followed by zeros, so that their sums run over whole vectors at any lag.

from libc.math cimport INFINITY, fabsf

cdef extern from "dynamics.h" nogil:
    enum:
        CONTOURS
        CONTOUR_STATISTICS
        CONTOUR_STEP
        LAG_RANGES
        LONGEST_LAG
        PERSISTENCE_LAGS
        FIRST_RHYTHM
        FIRST_PERSISTENCE
        DYNAMICS
    float AMPLITUDE_FLOOR
    float floored_energy(float squares, int frames)
    float ratio(float part, float whole)
    int next_lag_range(int lag)
    float band_position(int band, int bands)
    float spectral_spread(float centroid, float squares)
    float spectral_flatness(float log_squares)
    void write_contour(
        float mean, float variance, float size, float change, float product,
        float partner_variance, float* out,
    )

cdef enum:
    LAG_MARGIN = LONGEST_LAG + 2 * PANEL


cdef inline Py_ssize_t dynamics_scratch(Py_ssize_t length, Py_ssize_t pitch) noexcept nogil:
    """In floats, for any one of the three functions below."""
    return (length + LAG_MARGIN) * (pitch + CONTOURS + 3)


cdef inline float dot(const float* first, const float* second, Py_ssize_t count) noexcept nogil:
    """Over whole panels, so one of them must go on with zeros."""
    cdef vector[2] sums = [splat(0), splat(0)]
    cdef Py_ssize_t _panel, half
    for _panel in range(ceil_div(count, PANEL)):
        for half in range(2):
            sums[half] += (<const vector*>first)[half] * (<const vector*>second)[half]
        first, second = first + PANEL, second + PANEL
    return sum_of_lanes(sums[0] + sums[1])


cdef void write_contours(
    const float* window, Py_ssize_t length, Py_ssize_t bands, float peak, float* scratch, float* out
) noexcept nogil:
    """Their statistics, in which a frame counts by its total amplitude."""
    cdef Py_ssize_t t, i, pitch = length + LAG_MARGIN
    cdef float* weights = scratch
    cdef float* times = scratch + pitch
    cdef float* contours = times + pitch + CONTOUR_STEP
    cdef float* spare = scratch + (CONTOURS + 2) * pitch
    cdef float loudest = 0, total = 0
    memset(scratch, 0, (CONTOURS + 3) * pitch * sizeof(float))
    follow_spectrum(window, length, bands, peak, spare + pitch, weights, contours + pitch, pitch)
    for t in range(length):
        loudest, total = max(loudest, weights[t]), total + weights[t]
    for t in range(length):
        contours[t], times[t] = logarithm(weights[t] / loudest), <int>t
        weights[t] /= total
    centre(times, weights, length)
    for i in range(CONTOURS):
        contour_statistics(
            contours + i * pitch, contours if i else times, weights, length, spare,
            out + i * CONTOUR_STATISTICS,
        )


cdef void follow_spectrum(
    const float* window, Py_ssize_t length, Py_ssize_t bands, float peak, float* scratch,
    float* totals, float* contours, Py_ssize_t pitch,
) noexcept nogil:
    """Each frame's total amplitude, and its centroid, spread and flatness, `pitch` apart."""
    cdef Py_ssize_t t, i, vectors = ceil_div(bands, LANES)
    cdef vector* positions = <vector*>scratch
    cdef float* amplitudes = <float*>(positions + vectors)
    cdef vector x, total, first, second, squares
    cdef float* centroids = contours
    cdef float* spreads = contours + pitch
    cdef float* flatnesses = spreads + pitch
    for i in range(vectors * LANES):
        scratch[i] = band_position(i, bands)
    write_exponentials(window, length * bands, 0.5, peak, amplitudes)
    for t in range(length):
        total = first = second = squares = splat(0)
        for i in range(vectors):
            x = (<const vector*>(amplitudes + t * bands))[i] + splat(AMPLITUDE_FLOOR)
            if i == vectors - 1:
                x = choose_lanes(0, bands - i * LANES, x, splat(0))
            total += x
            squares += x * x
            x *= positions[i]
            first += x
            second += x * positions[i]
        totals[t], centroids[t] = sum_of_lanes(total), sum_of_lanes(first)
        spreads[t], flatnesses[t] = sum_of_lanes(second), sum_of_lanes(squares)
    for t in range(length):
        centroids[t] /= totals[t]
        spreads[t] = spectral_spread(centroids[t], spreads[t] / totals[t])
    for t in range(length):
        flatnesses[t] = spectral_flatness(logarithm(flatnesses[t] / totals[t] / totals[t]))


cdef inline float centre(float* series, const float* weights, Py_ssize_t length) noexcept nogil:
    """Subtract the weighted mean, and return it. A steady series leaves exact zeros."""
    cdef float first = series[0], mean
    cdef Py_ssize_t t
    for t in range(length):
        series[t] -= first
    mean = dot(weights, series, length)
    for t in range(length):
        series[t] -= mean
    return first + mean


cdef inline float weighted(
    const float* weights, const float* first, const float* second, Py_ssize_t length
) noexcept nogil:
    cdef vector sums = splat(0)
    cdef Py_ssize_t i
    for i in range(ceil_div(length, LANES)):
        sums += (<const vector*>weights)[i] * (<const vector*>first)[i] * (<const vector*>second)[i]
    return sum_of_lanes(sums)


cdef void contour_statistics(
    float* contour, const float* partner, const float* weights, Py_ssize_t length, float* changes,
    float* out,
) noexcept nogil:
    """Leaves the contour centred, as its partner must be."""
    cdef float mean = centre(contour, weights, length), change
    cdef Py_ssize_t t
    for t in range(1, CONTOUR_STEP + 1):
        contour[-t], contour[length - 1 + t] = contour[0], contour[length - 1]
    for t in range(length):
        changes[t] = contour[t + CONTOUR_STEP] - contour[t - CONTOUR_STEP]
    change = dot(weights, changes, length)
    for t in range(length):
        changes[t] = fabsf(changes[t])
    write_contour(
        mean, weighted(weights, contour, contour, length), dot(weights, changes, length), change,
        weighted(weights, contour, partner, length), weighted(weights, partner, partner, length),
        out,
    )


cdef void write_rhythms(
    const float* levels, Py_ssize_t length, float* series, float* out
) noexcept nogil:
    """The level's highest autocorrelation in each range of lags, and then its change's."""
    cdef Py_ssize_t t
    cdef float mean = 0
    memset(series, 0, (length + LAG_MARGIN) * sizeof(float))
    for t in range(length):
        mean += levels[t] - levels[0]
    mean /= length
    for t in range(length):
        series[t] = levels[t] - levels[0] - mean
    write_rhythm(series, length, out + FIRST_RHYTHM)
    series[0] = 0
    for t in range(1, length):
        series[t] = levels[t] - levels[t - 1]
    write_rhythm(series, length, out + FIRST_RHYTHM + LAG_RANGES)


cdef void write_rhythm(const float* series, Py_ssize_t length, float* out) noexcept nogil:
    cdef float best, energy = floored_energy(dot(series, series, length), length)
    cdef int i, lag, first = 1
    for i in range(LAG_RANGES):
        best = -INFINITY
        for lag in range(first, next_lag_range(first)):
            best = max(best, dot(series, series + lag, length - lag) if lag < length else 0)
        out[i], first = ratio(best, energy), next_lag_range(first)


cdef void write_persistence(
    const float* padded, Py_ssize_t pitch, Py_ssize_t length, Py_ssize_t bands, float* scratch,
    float* out,
) noexcept nogil:
    """The autocorrelations of the ripples, a vector of bands at a time."""
    cdef Py_ssize_t t, column, margin = 1 << 2 * (PERSISTENCE_LAGS - 1)
    cdef vector* ripples = <vector*>scratch + margin
    cdef vector[1 + PERSISTENCE_LAGS] sums, totals
    cdef vector x
    cdef float energy
    cdef int ripple, i
    memset(scratch, 0, margin * sizeof(vector))
    for ripple in range(RIPPLES):
        for i in range(1 + PERSISTENCE_LAGS):
            totals[i] = splat(0)
        for column in range(ceil_div(bands, LANES)):
            for i in range(1 + PERSISTENCE_LAGS):
                sums[i] = splat(0)
            for t in range(length):
                ripples[t] = x = ripple_at(padded + t * pitch + column * LANES, 1 << ripple)
                sums[0] += x * x
                for i in range(PERSISTENCE_LAGS):
                    sums[1 + i] += x * ripples[t - (1 << 2 * i)]
            for i in range(1 + PERSISTENCE_LAGS):
                totals[i] += choose_lanes(0, bands - column * LANES, sums[i], splat(0))
        energy = floored_energy(sum_of_lanes(totals[0]), length * bands)
        for i in range(PERSISTENCE_LAGS):
            out[FIRST_PERSISTENCE + ripple * PERSISTENCE_LAGS + i] = ratio(
                sum_of_lanes(totals[1 + i]), energy
            )
