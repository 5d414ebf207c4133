# The first layer in inference, by fast convolution. Neighbouring windows share most of their
# frames, so a section of windows is multiplied as a spectrum over time, and is never stacked.
#
# `convolution.py` has the algebra and makes the matrices. Sections lie on a grid from their clip's
# start, so the rounding does not depend on the batch.

from libc.math cimport INFINITY

cdef enum:
    MOST_SECTIONS = 4 * TILE_ROWS  # a task's in `Convolve`


@cython.final
cdef class Analyse(Pass):
    """Fills `spectra` with the next sections of normalised frames, and `clips` as `Gather` does.

    `offsets` counts the sections before each clip. Rows past a clip's end are of clip -1.
    """

    cdef const float[:, ::1] frames
    cdef const int64_t[:] starts, lengths
    cdef const int64_t[::1] offsets
    cdef const float[::1] mean, scale
    cdef const float[:, :, ::1] analysis
    cdef float[:, :, :, ::1] spectra
    cdef int[:, ::1] clips
    cdef Py_ssize_t before, rows, span

    def __init__(self, frames, offsets, window, convolution, spectra, clips):
        self.frames, self.starts, self.lengths = frames.values, frames.starts, frames.lengths
        self.offsets, self.spectra, self.clips = offsets, spectra, clips
        self.mean, self.scale, self.before = window.mean, window.scale, window.context // 2
        self.analysis = convolution.analysis
        self.rows, self.span = convolution.rows, convolution.span
        self.tasks = self.spectra.shape[2]
        self.cost = 2 * self.span * spectra.size
        self.scratch_floats = self.span * PANEL

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t row, panel, section = step * self.tasks + task
        cdef Py_ssize_t products = self.spectra.shape[0], panels = self.spectra.shape[1]
        cdef int clip = clip_at(<const long long*>&self.offsets[0], self.starts.shape[0], section)
        cdef Py_ssize_t first = (section - self.offsets[clip]) * self.rows
        for row in range(self.rows):
            self.clips[task * self.rows + row, 0] = clip if first + row < self.lengths[clip] else -1
        for panel in range(panels):
            self.normalise(clip, first - self.before, panel * PANEL, scratch)
            multiply_panels(
                &self.analysis[0, 0, 0], products, products, scratch, self.span,
                Sums(&self.spectra[0, panel, task, 0], NULL, panels * self.tasks * PANEL),
            )

    cdef void normalise(
        self, int clip, Py_ssize_t first, Py_ssize_t band, float* out
    ) noexcept nogil:
        """A section's frames, in a panel of bands. Edge frames repeat."""
        cdef Py_ssize_t i, lane, bands = min(PANEL, self.frames.shape[1] - band)
        cdef const float* mean = &self.mean[band]
        cdef const float* scale = &self.scale[band]
        cdef const float* frame
        memset(out, 0, self.span * PANEL * sizeof(float))
        for i in range(self.span):
            frame = &self.frames[
                self.starts[clip] + min(max(first + i, 0), self.lengths[clip] - 1), band
            ]
            for lane in range(bands):
                out[i * PANEL + lane] = (frame[lane] - mean[lane]) * scale[lane]


@cython.final
cdef class Convolve(Pass):
    """From `spectra` to what `Forward` would put in `out`. Rows of no clip are zeros."""

    cdef const float[:, :, :, ::1] spectra, weights
    cdef const float[:, :, ::1] cosines, sines, bias
    cdef const int[:, ::1] clips
    cdef float[:, :, ::1] out
    cdef Py_ssize_t rows, span
    cdef float least

    def __init__(self, convolution, spectra, clips, out, *, hidden):
        self.spectra, self.clips, self.out = spectra, clips, out
        self.weights, self.bias = convolution.weights, convolution.bias
        self.cosines, self.sines = convolution.cosines, convolution.sines
        self.rows, self.span = convolution.rows, convolution.span
        self.least = 0 if hidden else -INFINITY
        self.tasks = len(out) * ceil_div(self.spectra.shape[2], MOST_SECTIONS)
        self.cost = (self.spectra.shape[2] + TILE_ROWS) * convolution.weights.size
        self.scratch_floats = (MOST_SECTIONS * self.span + self.rows) * PANEL

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t panels = self.out.shape[0], panel = task % panels
        cdef Share sections = share_of(self.spectra.shape[2], task // panels, self.tasks // panels)
        cdef Py_ssize_t i, bins = self.span // 2, size = self.span * PANEL
        cdef float* sums = scratch + self.rows * PANEL
        cdef float* real
        cdef float* imaginary
        for i in range(bins):
            real, imaginary = sums + i * PANEL, sums + (bins + i) * PANEL
            self.multiply(3 * i, panel, sections, Sums(imaginary, NULL, size))
            self.multiply(3 * i + 1, panel, sections, Sums(real, imaginary, size))
            self.multiply(3 * i + 2, panel, sections, Sums(imaginary, imaginary, size))
        for i in range(sections.count):
            self.synthesise(sums + i * size, panel, (sections.first + i) * self.rows, scratch)

    cdef inline void multiply(
        self, Py_ssize_t product, Py_ssize_t panel, Share sections, Sums out
    ) noexcept nogil:
        multiply_panels(
            &self.spectra[product, 0, sections.first, 0], self.spectra.shape[2], sections.count,
            &self.weights[panel, product, 0, 0], self.weights.shape[2], out,
        )

    cdef void synthesise(
        self, const float* spectrum, Py_ssize_t panel, Py_ssize_t row, float* spare
    ) noexcept nogil:
        """Real parts make the even part of a section about its middle, and the others the odd."""
        cdef Py_ssize_t i, half, bins = self.span // 2, pairs = self.rows // 2
        cdef vector* even = <vector*>spare
        cdef vector* odd = even + 2 * pairs
        cdef vector* middle = <vector*>&self.out[panel, row + pairs, 0]
        cdef const vector* bias = <const vector*>&self.bias[panel, 0, 0]
        cdef vector centre, offset, least = splat(self.least)
        multiply_panels(
            &self.cosines[0, 0, 0], pairs, pairs, spectrum, bins, Sums(<float*>even, NULL, PANEL)
        )
        spectrum += bins * PANEL
        multiply_panels(
            &self.sines[0, 0, 0], pairs, pairs, spectrum, bins, Sums(<float*>odd, NULL, PANEL)
        )
        for i in range(pairs):
            for half in range(2):
                centre, offset = even[2 * i + half] + bias[half], odd[2 * i + half]
                middle[2 * i + half] = larger(least, centre - offset)
                middle[half - 2 * i - 2] = larger(least, centre + offset)
        i = row + self.rows
        while i > row and self.clips[i - 1, 0] < 0:  # the next layer skips zeros
            i -= 1
            memset(&self.out[panel, i, 0], 0, PANEL * sizeof(float))
