# A complex FFT of any size on LANES signals at once, one in each lane, so it needs no shuffles.
#
# It decimates in frequency, in place, and leaves its bins in digit-reversed order for the reader
# to look up. Sizes with a large prime factor go through Bluestein's convolution.

cdef enum:
    LARGEST_RADIX = 8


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


cdef inline Complex plus_scaled(Complex a, Complex b, float scale) noexcept nogil:
    return Complex(a.re + b.re * scale, a.im + b.im * scale)


cdef inline void dft2(Complex* x) noexcept nogil:
    x[0], x[1] = plus(x[0], x[1]), minus(x[0], x[1])


cdef inline void dft4(Complex* x) noexcept nogil:
    cdef Complex a = plus(x[0], x[2]), b = minus(x[0], x[2])
    cdef Complex c = plus(x[1], x[3]), d = times_minus_i(minus(x[1], x[3]))
    x[0], x[1], x[2], x[3] = plus(a, c), plus(b, d), minus(a, c), minus(b, d)


cdef inline void dft8(Complex* x) noexcept nogil:
    cdef float half_root_2 = 0.7071067811865476
    cdef Complex[4] even, odd
    cdef int k
    for k in range(4):
        even[k], odd[k] = plus(x[k], x[k + 4]), minus(x[k], x[k + 4])
    odd[1] = times(odd[1], Root(half_root_2, -half_root_2))
    odd[2] = times_minus_i(odd[2])
    odd[3] = times(odd[3], Root(-half_root_2, -half_root_2))
    dft4(even)
    dft4(odd)
    for k in range(4):
        x[2 * k], x[2 * k + 1] = even[k], odd[k]


cdef inline void dft_odd(Complex* x, int radix, const Root* roots) noexcept nogil:
    """Inputs q and -q share a cosine and a sine, and so do outputs k and -k."""
    cdef Complex[LARGEST_RADIX] sums, differences
    cdef Complex first = x[0], cosines, sines
    cdef int q, k
    for q in range(1, radix // 2 + 1):
        sums[q], differences[q] = plus(x[q], x[radix - q]), minus(x[q], x[radix - q])
        x[0] = plus(x[0], sums[q])
    for k in range(1, radix // 2 + 1):
        cosines, sines = first, Complex(splat(0), splat(0))
        for q in range(1, radix // 2 + 1):
            cosines = plus_scaled(cosines, sums[q], roots[q * k % radix].re)
            sines = plus_scaled(sines, differences[q], roots[q * k % radix].im)
        sines = times_minus_i(sines)
        x[k], x[radix - k] = minus(cosines, sines), plus(cosines, sines)


cdef inline void butterfly(
    Complex* data, Py_ssize_t gap, int radix, const Root* roots, const Root* twiddles
) noexcept nogil:
    cdef Complex[LARGEST_RADIX] x
    cdef int k
    for k in range(radix):
        x[k] = Complex(data[k * gap].re, data[k * gap].im)
    if radix == 2:
        dft2(x)
    elif radix == 4:
        dft4(x)
    elif radix == 8:
        dft8(x)
    else:
        dft_odd(x, radix, roots)
    for k in range(radix):
        if k and twiddles:
            x[k] = times(x[k], twiddles[k - 1])
        data[k * gap].re, data[k * gap].im = x[k].re, x[k].im


cdef inline void split_spans(
    Complex* data, Py_ssize_t size, Py_ssize_t span, int radix, const Root* roots
) noexcept nogil:
    """Turn each transform of length `span` into `radix` shorter ones. Twiddles follow `roots`."""
    cdef Py_ssize_t start = 0, j, gap = span // radix
    while start < size:
        butterfly(data + start, gap, radix, roots, NULL)
        for j in range(1, gap):
            butterfly(data + start + j, gap, radix, roots, &roots[radix + (j - 1) * (radix - 1)])
        start += span


@cython.final
cdef class Fft:
    """Carries out an `FftPlan`."""

    cdef const int[::1] radices, places
    cdef const float[:, ::1] roots, chirp, chirp_spectrum
    cdef Py_ssize_t size, padded_size, buffer_size

    def __init__(self, plan):
        self.radices, self.places, self.roots = plan.radices, plan.places, plan.roots
        self.chirp, self.chirp_spectrum = plan.chirp, plan.chirp_spectrum
        self.size, self.padded_size = plan.size, len(plan.places)
        self.buffer_size = self.size if self.size == self.padded_size else 2 * self.padded_size

    cdef void transform(self, Complex* data) noexcept nogil:
        """`data` has room for `buffer_size`. Afterwards bin k is `data[places[k]]`."""
        if self.size == self.padded_size:
            self.decimate(data)
        else:
            self.convolve(data, data + self.padded_size)

    cdef void decimate(self, Complex* data) noexcept nogil:
        cdef Py_ssize_t stage, size = self.padded_size, span = size, used = 0
        cdef const Root* roots
        cdef int radix
        for stage in range(self.radices.shape[0]):
            radix, roots = self.radices[stage], <const Root*>&self.roots[used, 0]
            # With a constant radix, a butterfly unrolls into registers.
            if radix == 8:
                split_spans(data, size, span, 8, roots)
            elif radix == 4:
                split_spans(data, size, span, 4, roots)
            elif radix == 2:
                split_spans(data, size, span, 2, roots)
            elif radix == 3:
                split_spans(data, size, span, 3, roots)
            elif radix == 5:
                split_spans(data, size, span, 5, roots)
            else:
                split_spans(data, size, span, 7, roots)
            span //= radix
            used += radix + (span - 1) * (radix - 1)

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
        for k in range(self.size):
            data[self.places[k]] = times(conjugate(data[self.places[k]]), chirp[k])
