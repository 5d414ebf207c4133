# A complex FFT of any size on LANES signals at once, one in each lane, so it needs no shuffles.
#
# It decimates in frequency, in place, and leaves its bins in digit-reversed order for the reader
# to look up. Sizes with a large prime factor go through Bluestein's convolution.

cdef enum:
    LARGEST_RADIX = 97


cdef struct Complex:
    vector re, im

cdef struct Root:
    float re, im


cdef inline Complex plus(Complex a, Complex b) noexcept nogil:
    return Complex(a.re + b.re, a.im + b.im)


cdef inline Complex minus(Complex a, Complex b) noexcept nogil:
    return Complex(a.re - b.re, a.im - b.im)


cdef inline Complex conjugate(Complex a) noexcept nogil:
    return Complex(a.re, -a.im)


cdef inline Complex times_minus_i(Complex a) noexcept nogil:
    return Complex(a.im, -a.re)


cdef inline Complex times(Complex a, Root w) noexcept nogil:
    return Complex(a.re * w.re - a.im * w.im, a.re * w.im + a.im * w.re)


cdef inline Complex scaled(Complex a, float scale) noexcept nogil:
    return Complex(a.re * scale, a.im * scale)


cdef struct Butterfly:
    # A short DFT in place on points `gap` apart. Output k > 0 is multiplied by twiddle k - 1.
    Complex* points
    Py_ssize_t gap
    const Root* twiddles
    bint twiddled


cdef inline Complex take(Butterfly b, int k) noexcept nogil:
    return Complex(b.points[k * b.gap].re, b.points[k * b.gap].im)


cdef inline void put(Butterfly b, int k, Complex x) noexcept nogil:
    if k and b.twiddled:
        x = times(x, b.twiddles[k - 1])
    b.points[k * b.gap].re, b.points[k * b.gap].im = x.re, x.im


cdef inline void put_sum_and_difference(
    Butterfly b, int sum_at, int difference_at, Complex x, Complex y
) noexcept nogil:
    put(b, sum_at, plus(x, y))
    put(b, difference_at, minus(x, y))


cdef inline void dft4(Butterfly b, Complex x0, Complex x1, Complex x2, Complex x3) noexcept nogil:
    put_sum_and_difference(b, 0, 2, plus(x0, x2), plus(x1, x3))
    put_sum_and_difference(b, 1, 3, minus(x0, x2), times_minus_i(minus(x1, x3)))


cdef inline void dft8(Butterfly b) noexcept nogil:
    """Only ever the last stage, where it needs no twiddles and so nearly fits the registers."""
    cdef Complex[8] x
    cdef float half_root = 0.7071067811865476
    cdef int k
    for k in range(4):
        x[k], x[k + 4] = plus(take(b, k), take(b, k + 4)), minus(take(b, k), take(b, k + 4))
    x[5] = scaled(plus(x[5], times_minus_i(x[5])), half_root)
    x[6] = times_minus_i(x[6])
    x[7] = scaled(minus(times_minus_i(x[7]), x[7]), half_root)
    dft4(Butterfly(b.points, 2 * b.gap, NULL, False), x[0], x[1], x[2], x[3])
    dft4(Butterfly(b.points + b.gap, 2 * b.gap, NULL, False), x[4], x[5], x[6], x[7])


cdef inline void dft_odd(Butterfly b, int radix, const Root* roots) noexcept nogil:
    """Inputs q and -q share a cosine and a sine, and so do outputs k and -k."""
    cdef Complex[LARGEST_RADIX >> 1] sums, differences
    cdef Complex first = take(b, 0), total = first, cosines, sines
    cdef int q, k, half = radix // 2
    for q in range(half):
        sums[q] = plus(take(b, q + 1), take(b, radix - 1 - q))
        differences[q] = times_minus_i(minus(take(b, radix - 1 - q), take(b, q + 1)))
        total = plus(total, sums[q])
    put(b, 0, total)
    for k in range(half):
        cosines = plus(first, scaled(sums[0], roots[k * half].re))
        sines = scaled(differences[0], roots[k * half].im)
        for q in range(1, half):
            cosines = plus(cosines, scaled(sums[q], roots[k * half + q].re))
            sines = plus(sines, scaled(differences[q], roots[k * half + q].im))
        put_sum_and_difference(b, k + 1, radix - 1 - k, cosines, sines)


cdef inline void dft(Butterfly b, int radix, const Root* roots) noexcept nogil:
    if radix == 2:
        put_sum_and_difference(b, 0, 1, take(b, 0), take(b, 1))
    elif radix == 4:
        dft4(b, take(b, 0), take(b, 1), take(b, 2), take(b, 3))
    elif radix == 8:
        dft8(b)
    else:
        dft_odd(b, radix, roots)


cdef inline void split_spans(
    Complex* data, Py_ssize_t size, Py_ssize_t span, int radix, const Root* roots
) noexcept nogil:
    """Turn each transform of length `span` into `radix` shorter ones. Twiddles follow `roots`."""
    cdef Py_ssize_t start = 0, j, gap = span // radix
    cdef const Root* twiddles = roots + (radix // 2) * (radix // 2)
    while start < size:
        dft(Butterfly(data + start, gap, NULL, False), radix, roots)
        for j in range(1, gap):
            dft(Butterfly(data + start + j, gap, &twiddles[j * (radix - 1)], True), radix, roots)
        start += span


@cython.final
cdef class Fft:
    """Carries out an `FftPlan`."""

    cdef const int[::1] radices, first_roots, places
    cdef const float[:, ::1] roots, chirp, chirp_spectrum
    cdef Py_ssize_t size, bins, padded_size, buffer_size

    def __init__(self, plan):
        if max(plan.radices, default=0) > LARGEST_RADIX:
            raise ValueError(f"An FFT's radices must be at most {LARGEST_RADIX}.")
        self.radices, self.places = plan.radices, plan.places
        self.roots, self.first_roots = plan.roots, plan.first_roots
        self.chirp, self.chirp_spectrum = plan.chirp, plan.chirp_spectrum
        self.size, self.bins, self.padded_size = plan.size, plan.bins, len(plan.places)
        self.buffer_size = self.size if self.size == self.padded_size else 2 * self.padded_size

    cdef void transform(self, Complex* data) noexcept nogil:
        """`data` has room for `buffer_size`. Afterwards bin k < `bins` is `data[places[k]]`."""
        if self.size == self.padded_size:
            self.decimate(data)
        else:
            self.convolve(data, data + self.padded_size)

    cdef void decimate(self, Complex* data) noexcept nogil:
        cdef Py_ssize_t stage, size = self.padded_size, span = size
        cdef const Root* roots
        cdef int radix
        for stage in range(self.radices.shape[0]):
            radix, roots = self.radices[stage], <const Root*>&self.roots[self.first_roots[stage], 0]
            # With a constant radix, a butterfly unrolls into registers.
            if radix == 4:
                split_spans(data, size, span, 4, roots)
            elif radix == 8:
                split_spans(data, size, 8, 8, roots)
            elif radix == 2:
                split_spans(data, size, span, 2, roots)
            elif radix == 3:
                split_spans(data, size, span, 3, roots)
            elif radix == 5:
                split_spans(data, size, span, 5, roots)
            elif radix == 7:
                split_spans(data, size, span, 7, roots)
            else:
                split_spans(data, size, span, radix, roots)
            span //= radix

    cdef void convolve(self, Complex* data, Complex* spare) noexcept nogil:
        """Bluestein: X = chirp × ((x × chirp) ∗ conj(chirp)). The inverse FFT is by conjugates."""
        cdef const Root* chirp = <const Root*>&self.chirp[0, 0]
        cdef const Root* spectrum = <const Root*>&self.chirp_spectrum[0, 0]
        cdef Py_ssize_t k
        for k in range(self.size):
            spare[k] = times(data[k], chirp[k])
        memset(spare + self.size, 0, (self.padded_size - self.size) * sizeof(Complex))
        self.decimate(spare)
        for k in range(self.padded_size):
            data[k] = conjugate(times(spare[self.places[k]], spectrum[k]))
        self.decimate(data)
        for k in range(self.bins):
            data[self.places[k]] = times(conjugate(data[self.places[k]]), chirp[k])
