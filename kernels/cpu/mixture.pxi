# Gaussian mixtures: each frame's log-likelihood, and the moments of the E-step. A frame is a lane,
# so sums over components need no shuffles. Densities and responsibilities stay in the L1 cache.

cdef enum:
    STRIP_VECTORS = 8
    STRIP = STRIP_VECTORS * LANES  # the frames that are taken together
    LEAST_LOG_SHARE = -69  # about 2^-100, so that no component's weight is 0


cdef class MixturePass(Pass):
    """Each task takes an equal stretch of all the frames, a strip at a time."""

    cdef const float[:, ::1] frames, peaks
    cdef const float[:, :, ::1] means, scales
    cdef const int64_t[:] starts
    cdef const int64_t[::1] offsets
    cdef Py_ssize_t total, dims, components

    def __init__(self, frames, mixtures, tasks):
        self.frames, self.starts, self.offsets = frames.values, frames.starts, frames.offsets
        self.means, self.scales, self.peaks = mixtures.means, mixtures.scales, mixtures.peaks
        self.total, self.dims, self.components = frames.total, mixtures.dims, mixtures.components
        self.tasks, self.cost = tasks, 4.0 * frames.total * mixtures.means.size
        self.scratch_floats = (self.dims + self.components) * STRIP

    @cython.final
    cdef Py_ssize_t first_of(self, Py_ssize_t task) noexcept nogil:
        return min(ceil_div(self.total, STRIP) * task // self.tasks * STRIP, self.total)

    @cython.final
    cdef Py_ssize_t fetch(self, Py_ssize_t first, float* strip) noexcept nogil:
        """Write dims × STRIP values, padded with the last frame. Return how many frames are new."""
        cdef int clip = clip_at(<const long long*>&self.offsets[0], self.starts.shape[0], first)
        cdef Py_ssize_t lane, dim, position
        cdef const float* frame
        for lane in range(STRIP):
            position = min(first + lane, self.total - 1)
            clip += position == self.offsets[clip + 1]
            frame = &self.frames[self.starts[clip] + position - self.offsets[clip], 0]
            for dim in range(self.dims):
                strip[dim * STRIP + lane] = frame[dim]
        return min(STRIP, self.total - first)

    @cython.final
    cdef void weigh(
        self, Py_ssize_t label, const float* strip, float* shares, float* tops, float* totals
    ) noexcept nogil:
        """A frame's weighted density under a component is its share × exp(top)."""
        cdef Py_ssize_t component
        cdef vector share
        cdef int lane, i
        for component in range(self.components):
            self.write_densities(label, component, <const vector*>strip, <vector*>shares)
        for lane in range(STRIP):
            tops[lane], totals[lane] = shares[lane], 0
        for component in range(1, self.components):
            for lane in range(STRIP):
                tops[lane] = max(tops[lane], shares[component * STRIP + lane])
        for component in range(self.components):
            for i in range(STRIP_VECTORS):
                share = (<vector*>shares)[i] - (<vector*>tops)[i]
                share = exponentials(larger(splat(LEAST_LOG_SHARE), share))
                (<vector*>shares)[i] = share
                (<vector*>totals)[i] += share
            shares += STRIP

    @cython.final
    cdef inline void write_densities(
        self, Py_ssize_t label, Py_ssize_t component, const vector* strip, vector* out
    ) noexcept nogil:
        cdef const float* means = &self.means[label, component, 0]
        cdef const float* scales = &self.scales[label, component, 0]
        cdef vector[STRIP_VECTORS] sums
        cdef vector distance
        cdef Py_ssize_t dim
        cdef int i
        for i in range(STRIP_VECTORS):
            sums[i] = splat(self.peaks[label, component])
        for dim in range(self.dims):
            for i in range(STRIP_VECTORS):
                distance = strip[i] * splat(scales[dim]) - splat(means[dim] * scales[dim])
                sums[i] -= distance * distance
            strip += STRIP_VECTORS
        for i in range(STRIP_VECTORS):
            out[component * STRIP_VECTORS + i] = sums[i]


@cython.final
cdef class Likelihoods(MixturePass):
    """Writes each frame's log-likelihood under each class."""

    cdef float[:, ::1] out

    def __init__(self, frames, mixtures, out):
        super().__init__(frames, mixtures, ceil_div(frames.total, STRIP))
        self.out = out

    cdef void run(self, Py_ssize_t task, int64_t step, float* strip) noexcept nogil:
        cdef Py_ssize_t label, lane, first = self.first_of(task), count = self.fetch(first, strip)
        cdef float[STRIP] tops, totals
        for label in range(self.out.shape[1]):
            self.weigh(label, strip, strip + self.dims * STRIP, tops, totals)
            for lane in range(STRIP):
                tops[lane] += logarithm(totals[lane])
            for lane in range(count):
                self.out[first + lane, label] = tops[lane]


@cython.final
cdef class Expectation(MixturePass):
    """Writes a task's `Moments` under one mixture to its own row of `parts`."""

    cdef float[:, :, ::1] parts

    def __init__(self, frames, mixture, parts):
        super().__init__(frames, mixture, len(parts))
        self.parts = parts
        self.scratch_floats += parts[0].size * LANES

    cdef void run(self, Py_ssize_t task, int64_t step, float* strip) noexcept nogil:
        cdef Py_ssize_t first = self.first_of(task), width = self.parts.shape[2], count, i, lane
        cdef float* shares = strip + self.dims * STRIP
        cdef float* sums = shares + self.components * STRIP
        cdef float* part = &self.parts[task, 0, 0]
        cdef float[STRIP] tops, totals
        memset(sums, 0, self.components * width * sizeof(vector))
        while first < self.first_of(task + 1):
            count = self.fetch(first, strip)
            self.weigh(0, strip, shares, tops, totals)
            for lane in range(STRIP):
                totals[lane] = (lane < count) / totals[lane]
            for i in range(self.components):
                for lane in range(STRIP):
                    shares[i * STRIP + lane] *= totals[lane]
                self.add_moments(
                    i, <vector*>strip, <vector*>(shares + i * STRIP), <vector*>sums + i * width
                )
            first += STRIP
        for i in range(self.components * width):
            part[i] = 0
            for lane in range(LANES):
                part[i] += sums[i * LANES + lane]

    cdef inline void add_moments(
        self, Py_ssize_t component, const vector* strip, const vector* source, vector* sums
    ) noexcept nogil:
        cdef const float* means = &self.means[0, component, 0]
        cdef vector[STRIP_VECTORS] shares
        cdef vector[2] offsets, squares  # two chains, to hide their latency
        cdef vector offset
        cdef Py_ssize_t dim, dims = self.dims
        cdef int i
        for i in range(STRIP_VECTORS):
            shares[i] = source[i]
            sums[2 * dims] += shares[i]
        for dim in range(dims):
            offsets[0], squares[0] = sums[dim], sums[dims + dim]
            offsets[1] = squares[1] = splat(0)
            for i in range(STRIP_VECTORS):
                offset = strip[i] - splat(means[dim])
                offsets[i & 1] += shares[i] * offset
                squares[i & 1] += shares[i] * offset * offset
            sums[dim], sums[dims + dim] = offsets[0] + offsets[1], squares[0] + squares[1]
            strip += STRIP_VECTORS
