# Resampling by FFT. A task takes LANES pairs of neighbouring blocks, a pair in each lane. The
# filter is real, so a pair goes through it as the real and the imaginary part of one signal.
#
# Blocks are counted from the start of their clip and lanes never mix, so an output is the same sum
# whatever else is in the call.


@cython.final
cdef class OverlapSave(Pass):
    """Applies a `SpectralFilter` to `samples`, and writes the clips `out`, which lie end to end.

    `forward` and `inverse` carry out the filter's two plans.
    """

    cdef const float[::1] samples
    cdef const int64_t[:] starts, lengths
    cdef const int64_t[::1] offsets, first_pairs
    cdef const int[:, ::1] sources
    cdef const float[:, ::1] gains
    cdef float[::1] out
    cdef Fft forward, inverse
    cdef Py_ssize_t inputs, outputs, lead, taps, pairs, reach

    def __init__(self, samples, spectral, Fft forward not None, Fft inverse not None, out):
        self.samples, self.starts, self.lengths = samples.values, samples.starts, samples.lengths
        self.forward, self.inverse = forward, inverse
        self.sources, self.gains = spectral.sources, spectral.gains
        self.inputs, self.outputs, self.lead = spectral.inputs, spectral.outputs, spectral.lead
        self.taps, self.out, self.offsets = spectral.taps, out.values, out.offsets
        self.first_pairs = block_offsets(out, 2 * self.outputs)
        self.pairs = self.first_pairs[self.starts.shape[0]]
        self.tasks, self.reach = ceil_div(self.pairs, LANES), self.inputs + self.forward.size
        self.cost = 60.0 * self.pairs * (self.forward.size + self.inverse.size)
        spare = self.reach + 2 * self.outputs
        self.scratch_floats = LANES * (2 * (self.forward.size + self.inverse.size) + spare)

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Complex* signal = <Complex*>scratch
        cdef Complex* result = signal + self.forward.size
        cdef float* spare = <float*>(result + self.inverse.size)
        cdef const float* pairs[LANES]
        cdef float* outs[LANES]
        cdef Py_ssize_t[LANES] counts
        cdef Py_ssize_t lane, pair, first
        cdef int clip
        for lane in range(LANES):  # lanes beyond the last pair repeat it
            pair = min(task * LANES + lane, self.pairs - 1)
            clip = clip_at(<const long long*>&self.first_pairs[0], self.starts.shape[0], pair)
            pair -= self.first_pairs[clip]
            pairs[lane] = view_padded(
                &self.samples[self.starts[clip]],
                self.lengths[clip],
                2 * pair * self.inputs - self.lead,
                self.reach,
                spare + lane * self.reach,
            )
            first = self.offsets[clip] + 2 * pair * self.outputs
            outs[lane] = &self.out[first]
            counts[lane] = min(self.offsets[clip + 1] - first, 2 * self.outputs)
        self.read(pairs, signal)
        self.forward.transform(signal, pairs[LANES - 1] + self.reach, 2 * LANES * self.inputs)
        self.filter(signal, result)
        self.inverse.transform(result, outs[LANES - 1], 2 * LANES * self.outputs)
        self.write(result, outs, counts, spare + LANES * self.reach)
        for lane in range(LANES):
            self.keep_silence(pairs[lane], outs[lane], counts[lane])

    cdef void read(self, const float** pairs, Complex* signal) noexcept nogil:
        cdef Py_ssize_t start, part, i, size = self.forward.size
        cdef vector[LANES] square
        for start in range(ceil_div(size, LANES)):
            start = min(start * LANES, size - LANES)
            for part in range(2):
                for i in range(LANES):
                    square[i] = (<const vector*>(pairs[i] + part * self.inputs + start))[0]
                transpose(square)
                for i in range(LANES):
                    (<vector*>&signal[start + i])[part] = square[i]

    cdef void filter(self, const Complex* bins, Complex* out) noexcept nogil:
        cdef const Root* gains = <const Root*>&self.gains[0, 0]
        cdef const int* sources = &self.sources[0, 0]
        cdef Py_ssize_t k, alias, aliases = self.sources.shape[1]
        cdef Complex total
        for k in range(self.inverse.size):
            total = times(bins[sources[k * aliases]], spread(gains[k * aliases]))
            for alias in range(k * aliases + 1, (k + 1) * aliases):
                total = plus(total, times(bins[sources[alias]], spread(gains[alias])))
            out[k].re, out[k].im = total.re, total.im

    cdef void write(
        self, const Complex* result, float** outs, const Py_ssize_t* counts, float* spare
    ) noexcept nogil:
        """A pair that reaches over the end of its clip goes by way of `spare`."""
        cdef const int* places = &self.inverse.places[0]
        cdef Py_ssize_t start, part, i, whole = 2 * self.outputs
        cdef float* rows[LANES]
        cdef vector[LANES] square
        for i in range(LANES):
            rows[i] = outs[i] if counts[i] == whole else spare + i * whole
        for start in range(0, self.outputs // LANES):
            for part in range(2):
                for i in range(LANES):
                    square[i] = (<const vector*>&result[places[start * LANES + i]])[part]
                transpose(square)
                for i in range(LANES):
                    (<vector*>(rows[i] + part * self.outputs))[start] = square[i]
        for i in range(LANES):
            if counts[i] < whole:
                memcpy(outs[i], rows[i], counts[i] * sizeof(float))

    cdef void keep_silence(self, const float* pair, float* out, Py_ssize_t count) noexcept nogil:
        """An output of zeros alone is zero, but the FFT spreads a sound's rounding errors over it.

        Beside floats on the scale of integers, the front end would take those for sound.
        """
        cdef Py_ssize_t start, first, last, stop = 0
        while stop < self.reach:  # a run of zeros as long as the taps cannot lie between two looks
            start = stop
            while stop < self.reach and pair[stop] == 0:
                stop += 1
            if stop > start:
                while start and pair[start - 1] == 0:
                    start -= 1
            if stop - start >= self.taps:
                first = ceil_div(start * self.outputs, self.inputs)
                last = min(ceil_div((stop - self.taps + 1) * self.outputs, self.inputs), count)
                if first < last:
                    memset(out + first, 0, (last - first) * sizeof(float))
            stop += self.taps
