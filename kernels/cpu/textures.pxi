# Windows of log-mel frames to their textures. A task is a window, and takes its bands a panel at a
# time, a band in each lane, so that a panel's whole history stays in the L1 cache.
#
# The changes are an undecimated Haar transform: two neighbouring sums of s frames give the change
# at that scale as their difference, and the sum of 2s frames as their sum.

from libc.math cimport sqrtf

cdef extern from "texture.h" nogil:
    enum:
        RIPPLES
        SCALES
        BANDS_PER_GROUP
        DEVIATION
        PEAK
        TROUGH
        FIRST_RIPPLE
        FIRST_CHANGE
        FIRST_ASYMMETRY
        FIRST_COHERENCE
        STATISTICS
    float power_law(float raised, float peak, float exponent)
    float floored_size(float size)
    float asymmetry(float signed_squares, float squares, int frames)
    float coherence(float products, float squares, float level_squares, int frames)

cdef enum:
    EVEN_SCALES = SCALES >> 1
    BAND_MARGIN = 1 << (RIPPLES - 1)
    FRAME_MARGIN = 1 << (SCALES - 1)


cdef union PanelRow:
    vector[2] halves
    float[PANEL] lanes

cdef struct Level:
    # The change of the mean of all bands at one scale, frame by frame, and the sum of its squares.
    float* changes
    float squares

cdef struct PanelTexture:
    # Of one panel.
    PanelRow mean
    PanelRow[STATISTICS] statistics


@cython.final
cdef class Textures(Pass):
    """Writes a row of `out` for each of the `windows`. `cosines` are the layout's, as panels."""

    cdef const float[:, ::1] frames
    cdef const float[:, :, ::1] cosines
    cdef const int64_t[:] starts, lengths
    cdef float[:, ::1] out
    cdef Py_ssize_t bands, groups, panels, pitch
    cdef float exponent
    cdef bint dynamics

    def __init__(self, windows, layout, cosines, out):
        self.frames, self.starts, self.lengths = windows.values, windows.starts, windows.lengths
        self.bands, self.groups, self.cosines = layout.bands, layout.groups, cosines
        self.panels = ceil_div(self.bands, PANEL)
        self.pitch = self.panels * PANEL + 2 * BAND_MARGIN
        self.out, self.tasks, self.exponent = out, len(windows), layout.exponent
        self.dynamics = layout.dynamics
        cdef Py_ssize_t task, longest = 0
        for task in range(self.tasks):
            self.cost += 50.0 * (self.lengths[task] + 2 * FRAME_MARGIN) * self.pitch
            longest = max(longest, self.lengths[task])
        self.scratch_floats = self.panels * sizeof(PanelTexture) // sizeof(float)
        self.scratch_floats += (longest + 2 * FRAME_MARGIN) * (PANEL + self.pitch + EVEN_SCALES)
        self.scratch_floats += dynamics_scratch(longest, self.pitch)  # more than `compress` needs

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef const float* window = &self.frames[self.starts[task], 0]
        cdef Py_ssize_t panel, i, length = self.lengths[task]
        cdef PanelTexture* textures = <PanelTexture*>scratch
        cdef float* series = <float*>(textures + self.panels) + FRAME_MARGIN * PANEL
        cdef float* padded = series + (length + FRAME_MARGIN) * PANEL + BAND_MARGIN
        cdef Level[EVEN_SCALES] levels
        for i in range(EVEN_SCALES):
            levels[i].changes = padded + length * (self.pitch + i)
        cdef float* spare = padded + length * (self.pitch + EVEN_SCALES)
        cdef const float* frames = <const float*>spare if self.exponent else window
        cdef float* dynamics = &self.out[task, 0] + self.out.shape[1] - DYNAMICS
        cdef float peak = 0
        if self.exponent or self.dynamics:
            peak = largest(window, length * self.bands)
        if self.exponent:
            compress(window, length * self.bands, peak, self.exponent, spare)
        for i in range(length):
            series[i] = self.copy_frame(frames + i * self.bands, padded + i * self.pitch)
        if self.dynamics:
            write_contours(window, length, self.bands, peak, spare, dynamics)
            write_rhythms(series, length, spare, dynamics)
            write_persistence(padded, self.pitch, length, self.bands, spare, dynamics)
        follow_level(series, length, levels)
        for panel in range(self.panels):
            band_statistics(padded + panel * PANEL, self.pitch, length, series, &textures[panel])
            change_statistics(series, length, levels, textures[panel].statistics)
        self.write(textures, padded, &self.out[task, 0])

    cdef inline float copy_frame(self, const float* frame, float* padded) noexcept nogil:
        """Copy a frame with its edge bands repeated on both sides, and return its level."""
        cdef Py_ssize_t i, bands = self.bands, whole = bands // LANES
        cdef vector sums = splat(0)
        cdef float total = 0
        for i in range(whole, 2 * self.panels):
            (<vector*>padded)[i] = splat(frame[bands - 1])
        for i in range(BAND_MARGIN):
            padded[i - BAND_MARGIN], padded[self.panels * PANEL + i] = frame[0], frame[bands - 1]
        for i in range(whole):
            (<vector*>padded)[i] = (<const vector*>frame)[i]
            sums += (<const vector*>frame)[i]
        for i in range(whole * LANES, bands):
            padded[i] = frame[i]
            total += frame[i]
        for i in range(LANES):
            total += (<float*>&sums)[i]
        return total / bands

    cdef void write(self, const PanelTexture* textures, float* spare, float* row) noexcept nogil:
        cdef Py_ssize_t panel, group, bands = self.bands, whole = bands // BANDS_PER_GROUP
        cdef int statistic
        for panel in range(self.panels):
            (<PanelRow*>spare)[panel] = textures[panel].mean
        memcpy(row, spare, bands * sizeof(float))
        for panel in range(self.panels):
            memset(spare, 0, sizeof(PanelRow))
            add_dense(Factor(row, bands, 1, PANEL), 1, &self.cosines[panel, 0, 0], bands, spare)
            copy_floats(spare, min(PANEL, bands - panel * PANEL), row + bands + panel * PANEL)
        row += 2 * bands
        for statistic in range(STATISTICS):
            for panel in range(self.panels):
                (<PanelRow*>spare)[panel] = textures[panel].statistics[statistic]
            for group in range(whole):
                row[group] = mean_of(spare + group * BANDS_PER_GROUP, BANDS_PER_GROUP)
            if whole < self.groups:
                row[whole] = mean_of(spare + whole * BANDS_PER_GROUP, bands % BANDS_PER_GROUP)
            row += self.groups


cdef inline float mean_of(const float* values, int count) noexcept nogil:
    cdef float total = values[0]
    cdef int i
    for i in range(1, count):
        total += values[i]
    return total / count


cdef inline float log_size(float size) noexcept nogil:
    return logarithm(floored_size(size))


cdef inline vector ripple_at(const float* bands, int gap) noexcept nogil:
    cdef vector x = (<const vector*>bands)[0]
    return ((<const vector*>(bands + gap))[0] - x) - (x - (<const vector*>(bands - gap))[0])


cdef inline void repeat_edges(float* series, Py_ssize_t length, int width) noexcept nogil:
    cdef float* last = series + (length - 1) * width
    cdef Py_ssize_t i
    for i in range(1, FRAME_MARGIN + 1):
        memcpy(series - i * width, series, width * sizeof(float))
        memcpy(last + i * width, last, width * sizeof(float))


cdef inline void double_sums(float* sums, Py_ssize_t length, int width, int span) noexcept nogil:
    """From sums of the `span` frames from each frame on, to sums of twice as many."""
    cdef Py_ssize_t i
    for i in range(-FRAME_MARGIN * width, (length + FRAME_MARGIN - 2 * span) * width):
        sums[i] += sums[i + span * width]


cdef void follow_level(float* sums, Py_ssize_t length, Level* levels) noexcept nogil:
    cdef Py_ssize_t t
    cdef int scale, span
    cdef float change, squares
    repeat_edges(sums, length, 1)
    for scale in range(0, SCALES, 2):
        span, squares = 1 << scale, 0
        if scale:
            double_sums(sums, length, 1, span // 4)
            double_sums(sums, length, 1, span // 2)
        for t in range(length):
            levels[scale // 2].changes[t] = change = (sums[t] - sums[t - span]) / span
            squares += change * change
        levels[scale // 2].squares = squares


cdef void band_statistics(
    const float* panel, Py_ssize_t pitch, Py_ssize_t length, float* centred, PanelTexture* out
) noexcept nogil:
    """The statistics that ignore the order of frames. Leaves the frames, less their mean."""
    cdef vector first, total, mean, x, squares, peak, trough
    cdef vector[RIPPLES] sizes
    cdef PanelRow* rows = out.statistics
    cdef const float* at
    cdef Py_ssize_t t
    cdef int half, i, lane
    cdef float count = length
    for half in range(2):
        first = (<const vector*>panel)[half]
        total = squares = peak = trough = splat(0)
        for i in range(RIPPLES):
            sizes[i] = splat(0)
        for t in range(length):
            at = panel + t * pitch + half * LANES
            (<vector*>centred)[2 * t + half] = x = (<const vector*>at)[0]
            total += x - first
            for i in range(RIPPLES):
                sizes[i] += magnitude(ripple_at(at, 1 << i))
        out.mean.halves[half] = mean = first + total / splat(count)
        for t in range(length):
            (<vector*>centred)[2 * t + half] = x = (<vector*>centred)[2 * t + half] - mean
            squares += x * x
            peak, trough = larger(peak, x), smaller(trough, x)
        rows[DEVIATION].halves[half] = squares
        rows[PEAK].halves[half], rows[TROUGH].halves[half] = peak, trough
        for i in range(RIPPLES):
            rows[FIRST_RIPPLE + i].halves[half] = sizes[i]
    for lane in range(PANEL):
        rows[DEVIATION].lanes[lane] = log_size(sqrtf(rows[DEVIATION].lanes[lane] / count))
    for i in range(FIRST_RIPPLE, FIRST_RIPPLE + RIPPLES):
        for lane in range(PANEL):
            rows[i].lanes[lane] = log_size(rows[i].lanes[lane] / count)


cdef void change_statistics(
    float* sums, Py_ssize_t length, const Level* levels, PanelRow* rows
) noexcept nogil:
    cdef int scale
    repeat_edges(sums, length, PANEL)
    for scale in range(0, SCALES, 2):
        statistics_at_scale(sums, length, scale, &levels[scale // 2], rows, True)
        statistics_at_scale(sums, length, scale + 1, NULL, rows, False)


cdef inline void statistics_at_scale(
    float* sums, Py_ssize_t length, int scale, const Level* level, PanelRow* rows, bint in_full
) noexcept nogil:
    """Brings `sums` from the scale before to this one. Their differences are `span` × a change."""
    cdef PanelRow sizes, squares, signed_squares, products
    cdef vector change
    cdef Py_ssize_t t
    cdef int half, lane, span = 1 << scale
    cdef float energy, count = length
    if scale:
        double_sums(sums, length, PANEL, span // 2)
    for half in range(2):
        sizes.halves[half] = squares.halves[half] = splat(0)
        signed_squares.halves[half] = products.halves[half] = splat(0)
    for t in range(length):
        for half in range(2):
            change = (<vector*>sums)[2 * t + half] - (<vector*>sums)[2 * (t - span) + half]
            sizes.halves[half] += magnitude(change)
            if in_full:
                squares.halves[half] += change * change
                signed_squares.halves[half] += change * magnitude(change)
                products.halves[half] += change * level.changes[t]
    for lane in range(PANEL):
        rows[FIRST_CHANGE + scale].lanes[lane] = log_size(sizes.lanes[lane] / (span * count))
        if in_full:
            energy = squares.lanes[lane] / (span * span)
            rows[FIRST_ASYMMETRY + scale // 2].lanes[lane] = asymmetry(
                signed_squares.lanes[lane] / (span * span), energy, length
            )
            rows[FIRST_COHERENCE + scale // 2].lanes[lane] = coherence(
                products.lanes[lane] / span, energy, level.squares, length
            )


cdef inline void write_exponentials(
    const float* values, Py_ssize_t count, float factor, float origin, float* out
) noexcept nogil:
    """exp(factor × (value - origin)), for exponents below 88."""
    cdef Py_ssize_t i, whole = count // LANES
    cdef vector rest = splat(0), factors = splat(factor), origins = splat(origin)
    for i in range(whole):
        (<vector*>out)[i] = exponentials(factors * ((<const vector*>values)[i] - origins))
    memcpy(&rest, values + whole * LANES, count % LANES * sizeof(float))
    rest = exponentials(factors * (rest - origins))
    memcpy(out + whole * LANES, &rest, count % LANES * sizeof(float))


cdef float largest(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, whole = count // LANES
    cdef float peak = values[0]
    cdef vector peaks = splat(peak)
    for i in range(whole):
        peaks = larger(peaks, (<const vector*>values)[i])
    for i in range(LANES):
        peak = max(peak, (<float*>&peaks)[i])
    for i in range(whole * LANES, count):
        peak = max(peak, values[i])
    return peak


cdef void compress(
    const float* values, Py_ssize_t count, float peak, float exponent, float* out
) noexcept nogil:
    cdef Py_ssize_t i
    write_exponentials(values, count, exponent, peak, out)
    for i in range(count):
        out[i] = power_law(out[i], peak, exponent)
