# Softmax and the sigmoid over logits that lie in panels: with the loss and its gradient in
# training, and with the winning class in inference.

from array import array

from libc.math cimport INFINITY, log1pf, logf

cdef enum:
    SOFTMAX_ROWS = 8  # a task's
    COST_OF_EXP = 60
    FACTORS_PER_LOG = 64  # each is at most 2, so their product stays finite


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


cdef inline vector sigmoids(vector x, vector decay) noexcept nogil:
    """1 / (1 + exp(-x)), given exp(-|x|). Neither tail overflows or loses its digits."""
    return exponentials(smaller(splat(0), x)) / (splat(1) + decay)


cdef inline float lane_sum(vector x) noexcept nogil:
    cdef double total = 0
    cdef int lane
    for lane in range(LANES):
        total += (<float*>&x)[lane]
    return total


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
            self.run_row(row, step, scratch)

    cdef void run_row(self, Py_ssize_t row, int64_t step, float* scratch) noexcept nogil:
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


cdef class Loss(RowPass):
    """Xu's Eq. 4. Adds each row's loss to `losses`, and replaces the logits by the gradient.

    For a head of weight w and batches of n rows, that is (probabilities - truth) × w / n. `pairs`
    has the index of each row's targets and of its partner's, to which mixup gives a share.
    """

    cdef const int[:, ::1] pairs
    cdef const int[::1] heads
    cdef const float[::1] head_weights
    cdef double[::1] losses
    cdef float mixup
    cdef unsigned seed

    def __init__(self, logits, pairs, losses, objective, mixup, seed):
        super().__init__(logits)
        self.pairs, self.losses, self.mixup, self.seed = pairs, losses, mixup, seed
        self.heads, self.head_weights = array("i", objective.heads), array("f", objective.weights)

    cdef void run_row(self, Py_ssize_t row, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t panel
        if self.pairs[row, 0] >= 0:
            self.add_loss(row, partner_share(self.seed, step, row, self.mixup), scratch)
            return
        for panel in range(self.logits.shape[0]):
            memset(&self.logits[panel, row, 0], 0, PANEL * sizeof(float))

    cdef void add_loss(self, Py_ssize_t row, float share, float* scratch) noexcept nogil:
        pass


@cython.final
cdef class ClassLoss(Loss):
    """Softmax heads, whose targets are a class of each."""

    cdef const int[:, ::1] targets

    def __init__(self, logits, pairs, losses, objective, mixup, seed):
        super().__init__(logits, pairs, losses, objective, mixup, seed)
        self.targets = objective.targets

    cdef void add_loss(self, Py_ssize_t row, float share, float* scratch) noexcept nogil:
        cdef Py_ssize_t head, batch_size = self.pairs.shape[0]
        cdef int first = 0, stop
        cdef float peak, margin, gain, total, rest = <float>1 - share
        cdef float* own
        cdef float* partner
        for head in range(self.heads.shape[0]):
            stop = first + self.heads[head]
            own = self.cell(row, first + self.targets[self.pairs[row, 0], head])
            partner = self.cell(row, first + self.targets[self.pairs[row, 1], head])
            peak = self.peak(row, first, stop)
            margin = rest * (peak - own[0]) + share * (peak - partner[0])
            gain = self.head_weights[head] / batch_size
            total = self.softmax(row, first, stop, peak, gain)
            own[0] -= rest * gain
            partner[0] -= share * gain
            self.losses[row] += self.head_weights[head] * (margin + logf(total))
            first = stop


@cython.final
cdef class SoftLoss(Loss):
    """Softmax or sigmoid heads, whose targets are a probability for each class."""

    cdef const float[:, ::1] targets
    cdef bint sigmoid

    def __init__(self, logits, pairs, losses, objective, mixup, seed):
        super().__init__(logits, pairs, losses, objective, mixup, seed)
        self.targets, self.sigmoid = objective.targets, objective.link == "sigmoid"
        self.scratch_floats = len(logits) * PANEL

    cdef void add_loss(self, Py_ssize_t row, float share, float* truth) noexcept nogil:
        cdef const float* own = &self.targets[self.pairs[row, 0], 0]
        cdef const float* partner = &self.targets[self.pairs[row, 1], 0]
        cdef Py_ssize_t head, column
        cdef int first = 0, stop
        cdef float gain, loss
        for column in range(self.targets.shape[1]):
            truth[column] = own[column] + share * (partner[column] - own[column])
        for head in range(self.heads.shape[0]):
            stop, gain = first + self.heads[head], self.head_weights[head] / self.pairs.shape[0]
            if self.sigmoid:
                loss = self.binary(row, first, stop, truth, gain)
            else:
                loss = self.categorical(row, first, stop, truth, gain)
            self.losses[row] += self.head_weights[head] * loss
            first = stop

    cdef float categorical(
        self, Py_ssize_t row, int first, int stop, const float* truth, float gain
    ) noexcept nogil:
        """-Σ t log p, whose gradient is p Σ t - t. A class with no share may have any logit."""
        cdef float peak = self.peak(row, first, stop), margin = 0, mass = 0, total
        cdef int column
        for column in range(first, stop):
            if truth[column]:
                mass += truth[column]
                margin += truth[column] * (peak - self.cell(row, column)[0])
        total = self.softmax(row, first, stop, peak, gain * mass)
        for column in range(first, stop):
            self.cell(row, column)[0] -= gain * truth[column]
        return margin + mass * logf(total)

    cdef float binary(
        self, Py_ssize_t row, int first, int stop, const float* truth, float gain
    ) noexcept nogil:
        """Σ max(x, 0) - t x + log(1 + exp(-|x|)), whose gradient is p - t.

        Each lane takes one log of a product, which it keeps less 1 to save its digits.
        """
        cdef vector x, t, decay, zero = splat(0), margins = zero, product = zero
        cdef int index, lane, last = (stop - 1) // LANES
        cdef float logs = 0
        for index in range(first // LANES, last + 1):
            x, t = self.cells(row, index)[0], (<const vector*>truth)[index]
            decay = within(exponentials(-magnitude(x)), index, first, stop, zero)
            margins += within(larger(zero, x) - t * x, index, first, stop, zero)
            product += decay + product * decay
            self.cells(row, index)[0] = within(
                (sigmoids(x, decay) - t) * splat(gain), index, first, stop, x
            )
            if index == last or index % FACTORS_PER_LOG == FACTORS_PER_LOG - 1:
                for lane in range(LANES):
                    logs += log1pf((<float*>&product)[lane])
                product = zero
        return lane_sum(margins) + logs


def loss_pass(logits, pairs, losses, objective, *, mixup=0.0, seed=0):
    """The `Loss` for an objective's kind of targets."""
    kind = SoftLoss if objective.soft else ClassLoss
    return kind(logits, pairs, losses, objective, mixup, seed)


@cython.final
cdef class Probabilities(RowPass):
    """Replaces the logits by their probabilities, and writes each row's first best class."""

    cdef int[::1] winners
    cdef int classes
    cdef bint sigmoid

    def __init__(self, logits, winners, *, classes, link):
        super().__init__(logits)
        self.winners, self.classes, self.sigmoid = winners, classes, link == "sigmoid"

    cdef void run_row(self, Py_ssize_t row, int64_t step, float* scratch) noexcept nogil:
        cdef float peak = self.peak(row, 0, self.classes)
        cdef unsigned lanes = 0
        cdef int index = 0
        cdef vector x
        while not lanes and index * LANES < self.classes:
            lanes = ~nonzero_lanes(self.cells(row, index)[0] - splat(peak)) & (1 << LANES) - 1
            index += 1
        self.winners[row] = (index - 1) * LANES + lowest_bit(lanes) if lanes else 0
        if not self.sigmoid:
            self.softmax(row, 0, self.classes, peak, 1)
            return
        for index in range(ceil_div(self.classes, LANES)):
            x = self.cells(row, index)[0]
            self.cells(row, index)[0] = sigmoids(x, exponentials(-magnitude(x)))
