# Gaussian mixtures: each frame's log-likelihood, and the moments of the E-step. A component is a
# lane, and the densities and responsibilities of a few frames at a time stay in the L1 cache.

from libc.math cimport INFINITY, expf, logf

cdef enum:
    MOST_COMPONENTS = 256
    DENSITY_ROWS = 8
    NEGLIGIBLE = -17  # the logarithm of a share that float32 cannot add to 1


cdef class MixturePass(Pass):
    """Each task takes an equal stretch of all the frames, and hands on their log-densities.

    `terms` has a panel for each LANES components: for each dim, their scales and scaled means.
    """

    cdef const float[:, ::1] frames, peaks
    cdef const float[:, :, ::1] terms
    cdef const int64_t[:] starts
    cdef const int64_t[::1] offsets
    cdef Py_ssize_t total

    def __init__(self, frames, terms, peaks, tasks):
        self.frames, self.starts, self.offsets = frames.values, frames.starts, frames.offsets
        self.terms, self.peaks, self.total, self.tasks = terms, peaks, frames.total, tasks
        self.cost = 2.0 * frames.total * terms.size
        self.scratch_floats = DENSITY_ROWS * peaks.size

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t first = self.total * task // self.tasks, row, panel
        cdef Py_ssize_t stop = self.total * (task + 1) // self.tasks, panels = self.terms.shape[0]
        cdef int clip = clip_at(<const long long*>&self.offsets[0], self.starts.shape[0], first)
        cdef const float* rows[DENSITY_ROWS]
        cdef Py_ssize_t position
        while first < stop:
            for row in range(DENSITY_ROWS):
                position = min(first + row, stop - 1)
                clip += position == self.offsets[clip + 1]
                rows[row] = &self.frames[self.starts[clip] + position - self.offsets[clip], 0]
            for panel in range(panels):
                self.write_densities(rows, panel, <vector*>scratch + panel)
            for row in range(min(DENSITY_ROWS, stop - first)):
                self.take(task, first + row, rows[row], scratch + row * panels * LANES)
            first += DENSITY_ROWS

    @cython.final
    cdef inline void write_densities(
        self, const float** rows, Py_ssize_t panel, vector* out
    ) noexcept nogil:
        cdef const vector* terms = <const vector*>&self.terms[panel, 0, 0]
        cdef vector[DENSITY_ROWS] sums
        cdef vector distance
        cdef Py_ssize_t dim
        cdef int row
        for row in range(DENSITY_ROWS):
            sums[row] = (<const vector*>&self.peaks[0, 0])[panel]
        for dim in range(self.frames.shape[1]):
            for row in range(DENSITY_ROWS):
                distance = splat(rows[row][dim]) * terms[2 * dim] - terms[2 * dim + 1]
                sums[row] -= distance * distance
        for row in range(DENSITY_ROWS):
            out[row * self.terms.shape[0]] = sums[row]

    cdef void take(
        self, Py_ssize_t task, Py_ssize_t position, const float* frame, float* densities
    ) noexcept nogil:
        pass


cdef inline float largest(const vector* values, Py_ssize_t vectors) noexcept nogil:
    cdef vector tops = values[0]
    cdef float top = -INFINITY
    cdef Py_ssize_t i
    for i in range(1, vectors):
        tops = larger(tops, values[i])
    for i in range(LANES):
        top = max(top, (<float*>&tops)[i])
    return top


cdef inline Py_ssize_t shares_below(
    float peak, float* densities, Py_ssize_t count, int* owners
) noexcept nogil:
    """Move the densities that matter to the front, as shares of the peak. Return how many."""
    cdef Py_ssize_t i, kept = 0
    for i in range(count):
        densities[kept], owners[kept] = densities[i] - peak, i
        kept += densities[kept] > <float>NEGLIGIBLE
    for i in range(kept):
        densities[i] = expf(densities[i])
    return kept


@cython.final
cdef class Likelihoods(MixturePass):
    """Writes each frame's log-likelihood under each class."""

    cdef float[:, ::1] out

    def __init__(self, frames, terms, peaks, out):
        super().__init__(frames, terms, peaks, ceil_div(frames.total, 8 * DENSITY_ROWS))
        self.out = out

    cdef void take(
        self, Py_ssize_t task, Py_ssize_t position, const float* frame, float* densities
    ) noexcept nogil:
        cdef Py_ssize_t label, i, count = self.peaks.shape[1]
        cdef int[MOST_COMPONENTS] owners
        cdef float peak, total
        for label in range(self.peaks.shape[0]):
            peak, total = largest(<vector*>densities, count // LANES), 0
            for i in range(shares_below(peak, densities, count, owners)):
                total += densities[i]
            self.out[position, label] = peak + logf(total)
            densities += count


@cython.final
cdef class Expectation(MixturePass):
    """Adds a task's `Moments` under one mixture to its own row of `parts`.

    Few components share a frame, and the others are skipped.
    """

    cdef const float[:, ::1] means
    cdef float[:, :, ::1] parts

    def __init__(self, frames, terms, peaks, means, parts):
        super().__init__(frames, terms, peaks, len(parts))
        self.means, self.parts = means, parts

    cdef void take(
        self, Py_ssize_t task, Py_ssize_t position, const float* frame, float* densities
    ) noexcept nogil:
        cdef Py_ssize_t i, dim, count = self.peaks.shape[1], dims = self.frames.shape[1]
        cdef int[MOST_COMPONENTS] owners
        cdef float share, offset, total = 0
        cdef const float* mean
        cdef float* sums
        count = shares_below(largest(<vector*>densities, count // LANES), densities, count, owners)
        for i in range(count):
            total += densities[i]
        for i in range(count):
            share = densities[i] / total
            mean, sums = &self.means[owners[i], 0], &self.parts[task, owners[i], 0]
            for dim in range(dims):
                offset = frame[dim] - mean[dim]
                sums[dim] += share * offset
                sums[dims + dim] += share * offset * offset
            sums[2 * dims] += share
