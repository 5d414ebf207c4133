# Log-mel in one pass: framing, window, FFT, power, mel filters and logarithm. A task takes LANES
# frames, one in each lane, and neither frames nor spectra ever leave its scratch memory.

from libc.math cimport INFINITY


@cython.final
cdef class LogMel(Pass):
    """Writes the frames of `samples` to the clips `out`, which lie end to end."""

    cdef MelTransform transform
    cdef const float[::1] samples
    cdef const int64_t[:] starts, lengths
    cdef const int64_t[::1] offsets
    cdef float[:, ::1] out

    def __init__(self, samples, MelTransform transform not None, out):
        self.samples, self.starts, self.lengths = samples.values, samples.starts, samples.lengths
        self.transform, self.out, self.offsets = transform, out.values, out.offsets
        self.tasks = ceil_div(self.out.shape[0], LANES)
        self.cost = 60.0 * self.out.shape[0] * transform.fft.buffer_size
        self.scratch_floats = LANES * (
            2 * transform.fft.buffer_size + transform.n_fft + 2 + self.out.shape[1]
        )

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef vector* spare = <vector*>scratch + 2 * self.transform.fft.buffer_size
        cdef vector* bands = spare + self.transform.n_fft + 2
        cdef Py_ssize_t line, first = task * LANES, count = min(LANES, self.out.shape[0] - first)
        cdef const float* frames[LANES]
        for line in range(ceil_div(count * self.out.shape[1], FLOATS_PER_LINE)):
            prefetch(&self.out[first, 0] + line * FLOATS_PER_LINE)
        self.find_frames(first, count, <float*>spare, frames)
        self.transform.apply(frames, <Complex*>scratch, spare, bands)
        self.write(<float*>bands, first, count)

    cdef inline void find_frames(
        self, Py_ssize_t first, Py_ssize_t count, float* spare, const float** frames
    ) noexcept nogil:
        """The samples under each lane's window. Lanes beyond the last frame repeat it."""
        cdef int clip = clip_at(<const long long*>&self.offsets[0], self.starts.shape[0], first)
        cdef Py_ssize_t lane, frame, width = self.transform.width
        cdef Py_ssize_t lead = self.transform.n_fft // 2 - self.transform.first_sample
        for lane in range(LANES):
            frame = first + min(lane, count - 1)
            clip += frame == self.offsets[clip + 1]
            frames[lane] = view_padded(
                &self.samples[self.starts[clip]],
                self.lengths[clip],
                (frame - self.offsets[clip]) * self.transform.hop - lead,
                width,
                spare + lane * width,
            )

    cdef void write(self, float* bands, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i, lane, band, band_count = self.out.shape[1]
        cdef Py_ssize_t squares = band_count // LANES if count == LANES else 0
        cdef vector[LANES] square
        for i in range(squares):
            for lane in range(LANES):
                square[lane] = (<vector*>bands)[i * LANES + lane]
            transpose(square)
            for lane in range(LANES):
                (<vector*>&self.out[first + lane, i * LANES])[0] = square[lane]
        for band in range(squares * LANES, band_count):
            for lane in range(count):
                self.out[first + lane, band] = bands[band * LANES + lane]


@cython.final
cdef class MelTransform:
    """A `MelBank` with its FFT. Calls share it, since opening its tables is as slow as ten frames.

    An even `n_fft` packs its samples in pairs into a complex FFT of half the size.
    """

    cdef const float[::1] window
    cdef const float[:, ::1] filters, split_roots
    cdef const int[:, ::1] spans
    cdef Fft fft
    cdef Py_ssize_t n_fft, hop, first_sample, width
    cdef float floor, depth
    cdef bint finishes_fft

    def __init__(self, bank, plan, split_roots, *, floor):
        self.window, self.filters, self.spans = bank.window, bank.filters, bank.spans
        self.n_fft, self.hop, self.floor, self.depth = bank.n_fft, bank.hop, floor, bank.depth
        self.first_sample, self.width = bank.support.start, len(bank.support)
        self.finishes_fft = bank.n_fft == 2 * len(plan.places) and 4 in plan.radices
        self.fft, self.split_roots = Fft(plan, but_last=self.finishes_fft), split_roots

    cdef void apply(
        self, const float** frames, Complex* signal, vector* power, vector* bands
    ) noexcept nogil:
        """From the samples under each lane's window to the logarithms of its `bands`."""
        if self.n_fft % 2:
            self.apply_window(frames, <vector*>signal, 2)
            self.fft.transform(signal, frames[LANES - 1] + self.width, LANES * self.hop)
            self.square(signal, power)
            self.apply_filters(power, 1, bands)
        else:
            self.apply_window(frames, <vector*>signal, 1)
            self.fft.transform(signal, frames[LANES - 1] + self.width, LANES * self.hop)
            if self.finishes_fft:
                self.split_and_square(signal, 4, power)
            else:
                self.split_and_square(signal, 1, power)
            self.apply_filters(power, 0.25, bands)
        self.take_logs(<float*>bands)

    cdef inline void apply_window(self, const float** frames, vector* out, int gap) noexcept nogil:
        """Write windowed samples `gap` vectors apart, with zeros around and between them."""
        cdef const float* window = &self.window[self.first_sample]
        cdef Py_ssize_t square_index, start, i, lane, width = self.width
        cdef vector[LANES] square
        if gap == 1:
            memset(out, 0, self.first_sample * sizeof(vector))
            start = self.first_sample + width
            memset(out + start, 0, (self.n_fft - start) * sizeof(vector))
        else:
            memset(out, 0, gap * self.n_fft * sizeof(vector))
        out += gap * self.first_sample
        for square_index in range(width // LANES):
            start = square_index * LANES
            for lane in range(LANES):
                square[lane] = (<const vector*>(frames[lane] + start))[0]
                square[lane] *= (<const vector*>(window + start))[0]
            transpose(square)
            for i in range(LANES):
                out[gap * (start + i)] = square[i]
        for i in range(width - width % LANES, width):
            for lane in range(LANES):
                (<float*>&out[gap * i])[lane] = frames[lane][i] * window[i]

    cdef void square(self, const Complex* bins, vector* power) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_fft // 2 + 1):
            power[k] = norm(bins[self.fft.places[k]])

    cdef inline void split_and_square(self, Complex* bins, int radix, vector* power) noexcept nogil:
        """From Z, the FFT of the pairs: X[k] and conj(X[size - k]) are (even ± odd) / 2, where

        even = Z[k] + conj(Z[size - k]) and odd = (Z[k] - conj(Z[size - k])) × -i exp(-πik / size).
        The halving is left to the filters, so this writes four times the power.

        With a `radix` of 4 it also takes the FFT's last stage, so Z is never stored. The span that
        holds the bins -k has the conjugate twiddles of the one that holds the bins k.
        """
        cdef const Root* roots = <const Root*>&self.split_roots[0, 0]
        cdef const int* places = &self.fft.places[0]
        cdef const Root* table = self.fft.last_twiddles() if radix == 4 else NULL
        cdef Py_ssize_t span, i, k, size = self.fft.size, spans = size // radix
        cdef Complex[4] lows, highs, twiddles
        cdef Complex high, even, odd
        cdef Complex* low_span
        cdef Complex* high_span
        for span in range(spans // 2 + 1):
            low_span, high_span = bins + places[span], bins + places[spans - span if span else 0]
            if radix == 4:
                for i in range(3):
                    twiddles[i] = spread(table[(places[span] >> 2) * 3 + i])
                dft4(Butterfly(low_span, 1, &twiddles[0], True), lows)
                for i in range(3):
                    twiddles[i] = conjugate(twiddles[i])
                dft4(Butterfly(high_span, 1, &twiddles[0], True), highs)
            else:
                lows[0], highs[0] = low_span[0], high_span[0]
            for i in range(radix):
                k, high = span + i * spans, conjugate(highs[(radix - i) % radix])
                even, odd = plus(lows[i], high), times(minus(lows[i], high), spread(roots[k]))
                power[k] = norm(plus(even, odd))
                power[size - k] = norm(minus(even, odd))

    cdef void apply_filters(self, const vector* power, float scale, vector* bands) noexcept nogil:
        cdef const float* weights
        cdef vector[4] sums  # several, to hide the latency of a multiply-add
        cdef Py_ssize_t band, k, stop, i
        for band in range(self.filters.shape[0]):
            weights, k, stop = &self.filters[band, 0], self.spans[band, 0], self.spans[band, 1]
            for i in range(4):
                sums[i] = splat(0)
            while k + 4 <= stop:
                for i in range(4):
                    sums[i] += power[k + i] * weights[k + i]
                k += 4
            for i in range(k, stop):
                sums[0] += power[i] * weights[i]
            bands[band] = scale * ((sums[0] + sums[1]) + (sums[2] + sums[3]))

    cdef void take_logs(self, float* bands) noexcept nogil:
        cdef Py_ssize_t i, count = self.filters.shape[0]
        cdef float floor = self.floor
        for i in range(count * LANES):
            bands[i] = logarithm(bands[i] + floor)
        raise_faint_bands(<vector*>bands, count, self.depth)


cdef inline void raise_faint_bands(vector* bands, Py_ssize_t count, float depth) noexcept nogil:
    cdef vector loudest = bands[0]
    cdef Py_ssize_t band
    for band in range(1, count):
        loudest = larger(loudest, bands[band])
    for band in range(count):
        bands[band] = larger(loudest - splat(depth), bands[band])  # in this order, a NaN stays


cdef inline vector norm(Complex a) noexcept nogil:
    return a.re * a.re + a.im * a.im


cdef union FloatBits:
    float value
    int bits


cdef inline float logarithm(float x) noexcept nogil:
    """`logf` for positive x, in a form that compilers vectorise.

    With x = m × 2^e and m between √½ and √2, log x = e log 2 + 2 atanh((m - 1) / (m + 1)).
    """
    cdef FloatBits m
    m.value = x
    cdef int exponent = ((m.bits & 0x7fffffff) - 0x3f3504f3) >> 23
    m.bits -= exponent * (1 << 23)
    cdef float one = 1, log_2 = 0.6931471805599453
    cdef float s = (m.value - one) / (m.value + one), series = 0
    cdef int power
    for power in range(9, 0, -2):
        series = series * (s * s) + <float>(2.0 / power)
    return exponent * log_2 + s * series if x < <float>INFINITY else x
