# Softmax over logits that lie in panels: with the loss and its gradient in training, and with the
# winning class in inference.

from array import array

from libc.math cimport logf

cdef enum:
    SOFTMAX_ROWS = 8  # a task's
    COST_OF_EXP = 150


cdef inline float exponential(float x) noexcept nogil:
    """`expf` for x up to 0, in a form that compilers vectorise. Below 2^-125 it is 0.

    With x = n log 2 + r for a whole n, exp x = 2^n × Taylor's series of exp r.
    """
    cdef float rounder = 1.5 * 2**23 + 127  # leaves n + 127 in the lowest bits of a sum
    cdef float power = x * <float>1.4426950408889634 + rounder, n = power - rounder
    cdef float r = x - n * <float>0.693359375 + n * <float>2.1219444005469058e-4, series = 1
    cdef unsigned bits
    cdef int term
    for term in range(7, 0, -1):
        series = series * (r * <float>(1.0 / term)) + <float>1
    memcpy(&bits, &power, sizeof(float))
    bits <<= 23
    memcpy(&power, &bits, sizeof(float))
    return <float>0 if n < <float>-125 else series * power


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
    cdef int winner(self, Py_ssize_t row, int first, int stop) noexcept nogil:
        cdef int column, best = first
        cdef float value, peak = self.cell(row, first)[0]
        for column in range(first + 1, stop):
            value = self.cell(row, column)[0]
            best, peak = column if value > peak else best, max(peak, value)
        return best

    @cython.final
    cdef float softmax(
        self, Py_ssize_t row, int first, int stop, float peak, float gain
    ) noexcept nogil:
        """Replace logits by `gain` × their probabilities. Return the sum of exp(logit - peak)."""
        cdef double total = 0
        cdef float[PANEL] powers
        cdef float* cells
        cdef int panel, lane, column
        for panel in range(first // PANEL, ceil_div(stop, PANEL)):
            cells = &self.logits[panel, row, 0]
            for lane in range(PANEL):
                powers[lane] = exponential(cells[lane] - peak)
            for lane in range(max(first - panel * PANEL, 0), min(stop - panel * PANEL, PANEL)):
                cells[lane] = powers[lane]
                total += powers[lane]
        gain /= total
        for panel in range(first // PANEL, ceil_div(stop, PANEL)):
            cells = &self.logits[panel, row, 0]
            for lane in range(PANEL):
                column = panel * PANEL + lane
                cells[lane] *= gain if (first <= column) & (column < stop) else <float>1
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
            peak = self.cell(row, self.winner(row, first, stop))[0]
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
        self.winners[row] = self.winner(row, 0, self.classes)
        self.softmax(row, 0, self.classes, self.cell(row, self.winners[row])[0], 1)
