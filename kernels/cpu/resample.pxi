# Polyphase resampling as a matrix product. The phases repeat, so with a row for each period, a
# panel of neighbouring outputs is overlapping rows of the input times one banded matrix.
#
# Decimating by a whole number takes about half the multiplications, as the matrix of two panels is
# then its own mirror image. With x' the inputs reversed, the first panel is S (x + x') + D (x - x')
# and the second, reversed, is S (x + x') - D (x - x'), where S and D span only half of the inputs.

cdef enum:
    PERIODS = 4 * TILE_ROWS  # a task's


@cython.final
cdef class Resample(Pass):
    """Applies a `BandedFilter` to `samples`, and writes the clips `out`, which lie end to end."""

    cdef const float[::1] samples
    cdef const int64_t[:] starts, lengths
    cdef const int64_t[::1] offsets, first_tasks, shifts
    cdef const float[:, :, ::1] bands
    cdef float[::1] out
    cdef Py_ssize_t inputs, outputs, lead, reach, input_floats
    cdef bint mirrored
    cdef float last_tap

    def __init__(self, samples, banded, out):
        self.samples, self.starts, self.lengths = samples.values, samples.starts, samples.lengths
        self.bands, self.shifts, self.lead = banded.bands, banded.shifts, banded.lead
        self.inputs, self.outputs = banded.inputs, banded.outputs
        self.reach, self.mirrored = banded.reach, banded.last_tap is not None
        self.last_tap = banded.last_tap or 0
        self.out, self.offsets = out.values, out.offsets
        tasks = (out.lengths - 1) // (PERIODS * self.outputs) + 1
        self.first_tasks, self.tasks = tasks.cumsum() - tasks, tasks.sum()
        self.cost = <double>out.total * self.bands.shape[1]
        self.input_floats = (PERIODS - 1) * self.inputs + self.reach
        self.scratch_floats = self.input_floats + self.mirrored * TILE_ROWS * (self.reach + PANEL)

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef int clip = clip_at(<const long long*>&self.first_tasks[0], self.starts.shape[0], task)
        cdef Py_ssize_t period = (task - self.first_tasks[clip]) * PERIODS
        cdef Py_ssize_t first = self.offsets[clip] + period * self.outputs
        cdef Py_ssize_t count = min(self.offsets[clip + 1] - first, PERIODS * self.outputs)
        cdef Py_ssize_t start = period * self.inputs - self.lead
        cdef Py_ssize_t needed = (count - 1) // self.outputs * self.inputs + self.reach
        cdef const float* samples = &self.samples[self.starts[clip]]
        if 0 <= start <= self.lengths[clip] - needed:
            samples += start
        else:
            copy_padded(samples, self.lengths[clip], start, needed, scratch)
            samples = scratch
        if self.mirrored:
            self.apply_halves(samples, count, &self.out[first], scratch + self.input_floats)
        else:
            self.apply_bands(samples, count, &self.out[first])

    cdef void apply_bands(self, const float* samples, Py_ssize_t count, float* out) noexcept nogil:
        cdef Py_ssize_t panel, row, rows, start, width, terms = self.bands.shape[1]
        cdef float[PERIODS * PANEL] sums
        cdef Factor periods
        for panel in range(ceil_div(min(count, self.outputs), PANEL)):
            rows = ceil_div(count - panel * PANEL, self.outputs)
            periods = Factor(samples + self.shifts[panel], self.inputs, 1, PANEL)
            memset(sums, 0, sizeof(sums))
            add_dense(periods, rows, &self.bands[panel, 0, 0], terms, sums)
            for row in range(rows):
                start = row * self.outputs + panel * PANEL
                width = min(PANEL, self.outputs - panel * PANEL, count - start)
                copy_floats(&sums[row * PANEL], width, out + start)

    cdef void apply_halves(
        self, const float* samples, Py_ssize_t count, float* out, float* folded
    ) noexcept nogil:
        cdef Py_ssize_t terms = self.bands.shape[1], step = LANES * ceil_div(terms, LANES)
        cdef Py_ssize_t down = self.inputs // (2 * PANEL), mirror = self.reach - 2, row, rows, i
        cdef float[2][TILE_ROWS][PANEL] sums
        cdef float[2 * PANEL] period
        cdef const float* under_last_tap
        cdef float last_tap = self.last_tap
        while count > 0:
            rows = min(ceil_div(count, 2 * PANEL), TILE_ROWS)
            for row in range(rows):
                fold(samples + row * self.inputs, mirror, step, folded + 2 * row * step)
            for i in range(TILE_ROWS * self.inputs // FLOATS_PER_LINE):  # for the next tile
                prefetch(samples + (rows - 1) * self.inputs + self.reach + i * FLOATS_PER_LINE)
            memset(sums, 0, sizeof(sums))
            for i in range(2):
                add_dense(
                    Factor(folded + i * step, 2 * step, 1, PANEL),
                    rows,
                    &self.bands[i, 0, 0],
                    terms,
                    sums[i][0],
                )
            for row in range(rows):
                for i in range(PANEL):
                    period[i] = sums[0][row][i] + sums[1][row][i]
                    period[2 * PANEL - 1 - i] = sums[0][row][i] - sums[1][row][i]
                under_last_tap = samples + self.reach - 1 - (2 * PANEL - 1) * down
                for i in range(min(count, 2 * PANEL)):
                    out[i] = period[i] + last_tap * under_last_tap[i * down]
                samples, out, count = samples + self.inputs, out + 2 * PANEL, count - 2 * PANEL


cdef inline void fold(const float* x, Py_ssize_t last, Py_ssize_t count, float* out) noexcept nogil:
    """`count` sums of `x[i]` and `x[last - i]`, and then as many differences."""
    cdef Py_ssize_t i
    for i in range(count):
        out[i], out[count + i] = x[i] + x[last - i], x[i] - x[last - i]
