# A complex FFT of any size on LANES signals at once, one in each lane, so it needs no shuffles.
#
# It works in place, and leaves its bins in digit-reversed order for the reader to look up. Twiddles
# come before a butterfly, so they are the same for a whole span and stay in registers.
# Sizes with a large prime factor go through Bluestein's convolution.

cdef enum:
    LARGEST_RADIX = 97
    BYTES_IN_L1 = 16384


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


cdef inline Complex spread(Root w) noexcept nogil:
    return Complex(splat(w.re), splat(w.im))


cdef inline Complex times(Complex a, Complex w) noexcept nogil:
    return Complex(a.re * w.re - a.im * w.im, a.re * w.im + a.im * w.re)


cdef inline Complex scaled(Complex a, float scale) noexcept nogil:
    return Complex(a.re * scale, a.im * scale)


cdef struct Butterfly:
    # A short DFT in place on points `gap` apart. Input k > 0 is first multiplied by twiddle k - 1.
    Complex* points
    Py_ssize_t gap
    const Complex* twiddles
    bint twiddled


cdef inline Complex take(Butterfly b, int k) noexcept nogil:
    cdef Complex x = Complex(b.points[k * b.gap].re, b.points[k * b.gap].im)
    return times(x, b.twiddles[k - 1]) if k and b.twiddled else x


cdef inline void take_sum_and_difference(
    Butterfly b, int first, int second, Complex* total, Complex* difference
) noexcept nogil:
    cdef Complex x = take(b, first), y = take(b, second)
    total[0], difference[0] = plus(x, y), minus(x, y)


cdef inline void put(Butterfly b, int k, Complex x) noexcept nogil:
    b.points[k * b.gap].re, b.points[k * b.gap].im = x.re, x.im


cdef inline void put_sum_and_difference(
    Butterfly b, int sum_at, int difference_at, Complex x, Complex y
) noexcept nogil:
    put(b, sum_at, plus(x, y))
    put(b, difference_at, minus(x, y))


cdef inline void dft4(Butterfly b, Complex* out) noexcept nogil:
    cdef Complex[2] sums, differences
    cdef int k
    for k in range(2):
        take_sum_and_difference(b, k, k + 2, &sums[k], &differences[k])
    differences[1] = times_minus_i(differences[1])
    out[0], out[2] = plus(sums[0], sums[1]), minus(sums[0], sums[1])
    out[1], out[3] = plus(differences[0], differences[1]), minus(differences[0], differences[1])


cdef inline void dft8(Butterfly b) noexcept nogil:
    """Only ever the first stage, where it needs no twiddles and so nearly fits the registers."""
    cdef Complex[4] even, odd
    cdef float half_root = 0.7071067811865476
    cdef int k
    dft4(Butterfly(b.points, 2 * b.gap, NULL, False), even)
    dft4(Butterfly(b.points + b.gap, 2 * b.gap, NULL, False), odd)
    odd[1] = scaled(plus(odd[1], times_minus_i(odd[1])), half_root)
    odd[2] = times_minus_i(odd[2])
    odd[3] = scaled(minus(times_minus_i(odd[3]), odd[3]), half_root)
    for k in range(4):
        put_sum_and_difference(b, k, k + 4, even[k], odd[k])


cdef inline void dft_odd(Butterfly b, int radix, const Root* roots) noexcept nogil:
    """Inputs q and -q share a cosine and a sine, and so do outputs k and -k."""
    cdef Complex[LARGEST_RADIX >> 1] sums, differences
    cdef Complex first = take(b, 0), total = first, cosines, sines
    cdef int q, k, half = radix // 2
    for q in range(half):
        take_sum_and_difference(b, radix - 1 - q, q + 1, &sums[q], &differences[q])
        total = plus(total, sums[q])
    put(b, 0, total)
    for k in range(half):
        cosines = plus(first, scaled(sums[0], roots[k * half].re))
        sines = scaled(differences[0], roots[k * half].im)
        for q in range(1, half):
            cosines = plus(cosines, scaled(sums[q], roots[k * half + q].re))
            sines = plus(sines, scaled(differences[q], roots[k * half + q].im))
        put_sum_and_difference(b, k + 1, radix - 1 - k, cosines, times_minus_i(sines))


cdef inline void dft(Butterfly b, int radix, const Root* roots) noexcept nogil:
    cdef Complex[4] out
    cdef int k
    if radix == 8:
        dft8(b)
    elif radix % 2:
        dft_odd(b, radix, roots)
    else:
        if radix == 4:
            dft4(b, out)
        else:
            take_sum_and_difference(b, 0, 1, &out[0], &out[1])
        for k in range(radix):
            put(b, k, out[k])


cdef struct Ahead:
    # Memory that the caller will read next. Each butterfly fetches `step` more bytes of it.
    const char* place
    Py_ssize_t step


cdef struct Stage:
    # Turns each of the transforms `first` to `stop`, of `span` points, into shorter ones.
    Complex* data
    Py_ssize_t first, stop, span, gap
    const Root* roots  # the twiddles follow them


cdef inline void split_spans(Stage stage, int radix, Ahead* ahead) noexcept nogil:
    cdef Py_ssize_t block, j, gap = stage.gap
    cdef const Root* table = stage.roots + (radix // 2) * (radix // 2)
    cdef const char* place = ahead.place
    cdef Py_ssize_t step = ahead.step
    cdef Complex[LARGEST_RADIX] twiddles
    cdef Complex* points
    for block in range(stage.first, stage.stop):
        points = stage.data + block * stage.span
        if block == 0 or radix == 8:
            for j in range(gap):
                prefetch(place + j * step)
                dft(Butterfly(points + j, gap, NULL, False), radix, stage.roots)
        else:
            for j in range(radix - 1):
                twiddles[j] = spread(table[block * (radix - 1) + j])
            for j in range(gap):
                prefetch(place + j * step)
                dft(Butterfly(points + j, gap, &twiddles[0], True), radix, stage.roots)
        place += gap * step
    ahead.place = place


cdef void run_stage(const Stage* stage, int radix, Ahead* ahead) noexcept nogil:
    """With a constant radix, a butterfly unrolls into registers."""
    if radix == stage.span == 4:
        split_spans(Stage(stage.data, stage.first, stage.stop, 4, 1, stage.roots), 4, ahead)
    elif radix == 4:
        split_spans(stage[0], 4, ahead)
    elif radix == 8:
        split_spans(stage[0], 8, ahead)
    elif radix == 2:
        split_spans(stage[0], 2, ahead)
    elif radix == 3:
        split_spans(stage[0], 3, ahead)
    elif radix == 5:
        split_spans(stage[0], 5, ahead)
    elif radix == 7:
        split_spans(stage[0], 7, ahead)
    else:
        split_spans(stage[0], radix, ahead)


@cython.final
cdef class Fft:
    """Carries out an `FftPlan`, or all but its last stage if the caller will take that."""

    cdef const int[::1] radices, first_roots, places
    cdef const float[:, ::1] roots, chirp, chirp_spectrum
    cdef Py_ssize_t size, bins, padded_size, buffer_size, butterflies

    def __init__(self, plan, *, but_last=False):
        if max(plan.radices, default=0) > LARGEST_RADIX:
            raise ValueError(f"An FFT's radices must be at most {LARGEST_RADIX}.")
        self.radices, self.places = plan.radices[:len(plan.radices) - but_last], plan.places
        self.roots, self.first_roots = plan.roots, plan.first_roots
        self.chirp, self.chirp_spectrum = plan.chirp, plan.chirp_spectrum
        self.size, self.bins, self.padded_size = plan.size, plan.bins, len(plan.places)
        self.buffer_size = self.size if self.size == self.padded_size else 2 * self.padded_size
        self.butterflies = max(sum([self.padded_size // each for each in self.radices]), 1)

    cdef void transform(
        self, Complex* data, const float* upcoming, Py_ssize_t count
    ) noexcept nogil:
        """`data` has room for `buffer_size`. Afterwards bin k < `bins` is `data[places[k]]`.

        Meanwhile `count` floats from `upcoming` on are fetched into the cache, if they exist.
        """
        cdef Ahead ahead = Ahead(<const char*>upcoming, ceil_div(4 * count, self.butterflies))
        if self.size == self.padded_size:
            self.decimate(data, 0, 0, self.padded_size, &ahead)
        else:
            self.convolve(data, data + self.padded_size, &ahead)

    cdef void decimate(
        self, Complex* data, Py_ssize_t level, Py_ssize_t block, Py_ssize_t span, Ahead* ahead
    ) noexcept nogil:
        """Finish one transform of a level. One that is too long for the cache goes part by part."""
        cdef Stage stage = Stage(data, block, block + 1, span, 0, NULL)
        cdef int radix
        for level in range(level, self.radices.shape[0]):
            radix = self.radices[level]
            stage.roots = <const Root*>&self.roots[self.first_roots[level], 0]
            stage.gap = <int>stage.span // radix
            run_stage(&stage, radix, ahead)
            stage.first, stage.stop = stage.first * radix, stage.stop * radix
            stage.span = stage.gap
            if span * sizeof(Complex) > BYTES_IN_L1:
                for block in range(stage.first, stage.stop):
                    self.decimate(data, level + 1, block, stage.span, ahead)
                return

    cdef inline const Root* last_twiddles(self) noexcept nogil:
        """Of a last stage of radix 4 that was left out: three for each span."""
        return <const Root*>&self.roots[self.first_roots[self.radices.shape[0]] + 4, 0]

    cdef void convolve(self, Complex* data, Complex* spare, Ahead* ahead) noexcept nogil:
        """Bluestein: X = chirp × ((x × chirp) ∗ conj(chirp)). The inverse FFT is by conjugates."""
        cdef const Root* chirp = <const Root*>&self.chirp[0, 0]
        cdef const Root* spectrum = <const Root*>&self.chirp_spectrum[0, 0]
        cdef Py_ssize_t k
        for k in range(self.size):
            spare[k] = times(data[k], spread(chirp[k]))
        memset(spare + self.size, 0, (self.padded_size - self.size) * sizeof(Complex))
        self.decimate(spare, 0, 0, self.padded_size, ahead)
        ahead.step = 0
        for k in range(self.padded_size):
            data[k] = conjugate(times(spare[self.places[k]], spread(spectrum[k])))
        self.decimate(data, 0, 0, self.padded_size, ahead)
        for k in range(self.bins):
            data[self.places[k]] = times(conjugate(data[self.places[k]]), spread(chirp[k]))
