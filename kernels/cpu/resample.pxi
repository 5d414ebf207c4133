# Polyphase resampling as a matrix product. The phases repeat, so with a row for each period, a
# panel of neighbouring outputs is overlapping rows of the input times one banded matrix.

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
    cdef Py_ssize_t inputs, outputs, lead, reach

    def __init__(self, samples, banded, out):
        self.samples, self.starts, self.lengths = samples.values, samples.starts, samples.lengths
        self.bands, self.shifts, self.lead = banded.bands, banded.shifts, banded.lead
        self.inputs, self.outputs, self.reach = banded.inputs, banded.outputs, banded.reach
        self.out, self.offsets = out.values, out.offsets
        self.first_tasks = block_offsets(out, PERIODS * self.outputs)
        self.tasks = self.first_tasks[self.starts.shape[0]]
        self.cost = <double>self.out.shape[0] * self.bands.shape[1]
        self.scratch_floats = (PERIODS - 1) * self.inputs + self.reach

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef int clip = clip_at(<const long long*>&self.first_tasks[0], self.starts.shape[0], task)
        cdef Py_ssize_t period = (task - self.first_tasks[clip]) * PERIODS
        cdef Py_ssize_t first = self.offsets[clip] + period * self.outputs
        cdef Py_ssize_t count = min(self.offsets[clip + 1] - first, PERIODS * self.outputs)
        cdef Py_ssize_t start = period * self.inputs - self.lead
        cdef Py_ssize_t needed = (count - 1) // self.outputs * self.inputs + self.reach
        cdef const float* samples = &self.samples[self.starts[clip]]
        samples = view_padded(samples, self.lengths[clip], start, needed, scratch)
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
