# Softmax over logits that lie in panels: with the loss and its gradient in training, and with the
# winning class in inference.

from array import array

from libc.math cimport INFINITY, logf

cdef enum:
    SOFTMAX_ROWS = 8  # a task's
    COST_OF_EXP = 60


cdef inline vector exponentials(vector x) noexcept nogil:
    """`expf` for x up to 0. Below 2^-126 it is 0.

    With x = n log 2 + r for a whole n, exp x = 2^n × Taylor's series of exp r.
    """
    x = larger(splat(-88), x)
    cdef vector rounder = splat(1.5 * 2**23 + 127)  # leaves n + 127 in the lowest bits of a sum
    cdef vector biased = x * splat(1.4426950408889634) + rounder, n = biased - rounder
    cdef vector r = x - n * splat(0.693359375) + n * splat(2.1219444005469058e-4)
    cdef int term, factorial = 5040
    cdef vector series = splat(1.0 / factorial)
    for term in range(7, 0, -1):
        factorial //= term
        series = series * r + splat(1.0 / factorial)
    return series * as_exponent(biased)


cdef inline vector within(vector a, int index, int first, int stop, vector b) noexcept nogil:
    """For a row's vector `index`: `a` in the columns from `first` to `stop`, and else `b`."""
    return choose_lanes(first - index * LANES, stop - index * LANES, a, b)


cdef class RowPass(Pass):
    """A pass in which each row of logits is a job of its own."""

    cdef float[:, :, ::1] logits

    def __init__(self, logits):
        self.logits = logits
        self.tasks = ceil_div(self.logits.shape[1], SOFTMAX_ROWS)
        self.cost = COST_OF_EXP * logits.size

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t row, first = task * SOFTMAX_ROWS
        for row in range(first, min(first + SOFTMAX_ROWS, self.logits.shape[1])):
            self.run_row(row, step)

    cdef void run_row(self, Py_ssize_t row, int64_t step) noexcept nogil:
        pass

    @cython.final
    cdef inline float* cell(self, Py_ssize_t row, size_t column) noexcept nogil:
        return &self.logits[column // PANEL, row, column % PANEL]

    @cython.final
    cdef inline vector* cells(self, Py_ssize_t row, size_t index) noexcept nogil:
        return <vector*>self.cell(row, index * LANES)

    @cython.final
    cdef float peak(self, Py_ssize_t row, int first, int stop) noexcept nogil:
        """The largest logit that is not a NaN."""
        cdef vector peaks = splat(-INFINITY)
        cdef int index, lane
        for index in range(first // LANES, ceil_div(stop, LANES)):
            peaks = larger(within(self.cells(row, index)[0], index, first, stop, peaks), peaks)
        cdef float peak = -INFINITY
        for lane in range(LANES):
            peak = max(peak, (<float*>&peaks)[lane])
        return peak

    @cython.final
    cdef float softmax(
        self, Py_ssize_t row, int first, int stop, float peak, float gain
    ) noexcept nogil:
        """Replace logits by `gain` × their probabilities. Return the sum of exp(logit - peak)."""
        cdef vector powers, totals = splat(0)
        cdef vector* cells
        cdef double total = 0
        cdef int index, lane
        for index in range(first // LANES, ceil_div(stop, LANES)):
            cells = self.cells(row, index)
            powers = exponentials(cells[0] - splat(peak))
            cells[0] = within(powers, index, first, stop, cells[0])
            totals += within(powers, index, first, stop, splat(0))
        for lane in range(LANES):
            total += (<float*>&totals)[lane]
        gain /= total
        for index in range(first // LANES, ceil_div(stop, LANES)):
            self.cells(row, index)[0] *= within(splat(gain), index, first, stop, splat(1))
        return total


@cython.final
cdef class Loss(RowPass):
    """Xu's Eq. 4. Adds each row's loss to `losses`, and replaces the logits by the gradient.

    For a head of weight w and batches of n rows, that is (softmax - truth) × w / n. The truth is
    the class of the row's clip, but for the share that mixup gives to its partner's.
    """

    cdef const int[:, ::1] targets, clips
    cdef const int[::1] heads
    cdef const float[::1] head_weights
    cdef double[::1] losses
    cdef float mixup
    cdef unsigned seed

    def __init__(self, logits, clips, losses, objective, *, mixup=0.0, seed=0):
        super().__init__(logits)
        self.clips, self.losses, self.mixup, self.seed = clips, losses, mixup, seed
        self.targets, self.heads = objective.targets, array("i", objective.heads)
        self.head_weights = array("f", objective.weights)

    cdef void run_row(self, Py_ssize_t row, int64_t step) noexcept nogil:
        cdef Py_ssize_t head, panel, batch_size = self.clips.shape[0]
        cdef int first = 0, stop
        cdef float peak, margin, gain, total
        cdef float share = partner_share(self.seed, step, row, self.mixup), rest = <float>1 - share
        cdef float* own
        cdef float* partner
        if self.clips[row, 0] < 0:
            for panel in range(self.logits.shape[0]):
                memset(&self.logits[panel, row, 0], 0, PANEL * sizeof(float))
            return
        for head in range(self.heads.shape[0]):
            stop = first + self.heads[head]
            own = self.cell(row, first + self.targets[self.clips[row, 0], head])
            partner = self.cell(row, first + self.targets[self.clips[row, 1], head])
            peak = self.peak(row, first, stop)
            margin = rest * (peak - own[0]) + share * (peak - partner[0])
            gain = self.head_weights[head] / batch_size
            total = self.softmax(row, first, stop, peak, gain)
            own[0] -= rest * gain
            partner[0] -= share * gain
            self.losses[row] += self.head_weights[head] * (margin + logf(total))
            first = stop


@cython.final
cdef class Softmax(RowPass):
    """Replaces the logits by probabilities, and writes each row's first best class."""

    cdef int[::1] winners
    cdef int classes

    def __init__(self, logits, winners, *, classes):
        super().__init__(logits)
        self.winners, self.classes = winners, classes

    cdef void run_row(self, Py_ssize_t row, int64_t step) noexcept nogil:
        cdef float peak = self.peak(row, 0, self.classes)
        cdef unsigned lanes = 0
        cdef int index = 0
        while not lanes and index * LANES < self.classes:
            lanes = ~nonzero_lanes(self.cells(row, index)[0] - splat(peak)) & (1 << LANES) - 1
            index += 1
        self.winners[row] = (index - 1) * LANES + lowest_bit(lanes) if lanes else 0
        self.softmax(row, 0, self.classes, peak, 1)
