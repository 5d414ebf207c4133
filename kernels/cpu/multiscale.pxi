# The two kernels of a detector's rows: pools of frames over time, and how each cell stands out from
# its background. A task is a stretch of one clip's rows, and a row's taps come from the L1 cache.

from libc.math cimport fabsf

cdef extern from "pooling.h" nogil:
    enum:
        POOL_MEAN
        POOL_ROOT
        POOL_MAX
        POOL_MIN
        POOL_FLUX
        POOL_RISE
        POOL_FALL
    ctypedef struct Pooling:
        int kind, source, width, first, count, step, target

cdef extern from "contrast.h" nogil:
    enum:
        GROUP
        RIPPLE_MARGIN
    float excess(float level, float background)
    void write_contrasts(
        const float* now, const float* before, const float* cell, const float* flux,
        const float* background, float floor, int group, int groups, float* out,
    )

cdef enum:
    STRETCH_ROWS = 64  # a task's


cdef class StretchPass(Pass):
    """A pass that writes `out`, whose clips lie end to end."""

    cdef float[:, ::1] out
    cdef const int64_t[::1] offsets, first_tasks

    def __init__(self, out):
        self.out, self.offsets = out.values, out.offsets
        tasks = (out.lengths - 1) // STRETCH_ROWS + 1
        self.first_tasks, self.tasks = tasks.cumsum() - tasks, tasks.sum()

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef int clips = self.first_tasks.shape[0]
        cdef int clip = clip_at(<const long long*>&self.first_tasks[0], clips, task)
        cdef Py_ssize_t first = (task - self.first_tasks[clip]) * STRETCH_ROWS
        cdef Py_ssize_t length = self.offsets[clip + 1] - self.offsets[clip]
        self.run_stretch(clip, first, min(first + STRETCH_ROWS, length), scratch)

    cdef void run_stretch(
        self, int clip, Py_ssize_t first, Py_ssize_t stop, float* scratch
    ) noexcept nogil:
        pass


cdef struct Taps:
    const float* values
    Py_ssize_t bands, first, step, last
    bint inside  # a constant: then no tap lies beyond the clip


cdef inline const float* tap_at(Taps taps, int tap) noexcept nogil:
    cdef Py_ssize_t frame = taps.first + tap * taps.step
    return taps.values + (frame if taps.inside else min(max(frame, 0), taps.last)) * taps.bands


cdef inline void pool_columns(Taps taps, int kind, int count, int width, float* out) noexcept nogil:
    """With a constant `width`, the results stay in registers."""
    cdef float[4 * GROUP] result
    cdef const float* values = tap_at(taps, 0)
    cdef const float* earlier
    cdef float share = <float>1 / count, sign = -1 if kind == POOL_FALL else 1
    cdef int tap, i
    if kind == POOL_MAX or kind == POOL_MIN:
        sign = -1 if kind == POOL_MIN else 1
        for i in range(width):
            result[i] = sign * values[i]
        for tap in range(1, count):
            values = tap_at(taps, tap)
            for i in range(width):
                result[i] = max(result[i], sign * values[i])
        for i in range(width):
            out[i] = sign * result[i]
        return
    for i in range(width):
        result[i] = 0
    if kind == POOL_FLUX:
        for tap in range(count):
            values, earlier = tap_at(taps, tap), tap_at(taps, tap - 1)
            for i in range(width):
                result[i] += fabsf(values[i] - earlier[i])
    elif kind == POOL_RISE or kind == POOL_FALL:
        for tap in range(count):
            values, earlier = tap_at(taps, tap), tap_at(taps, tap - count)
            for i in range(width):
                result[i] += values[i] - earlier[i]
        for i in range(width):
            result[i] *= sign * max(sign * share * result[i], <float>0)
    else:
        for tap in range(count):
            values = tap_at(taps, tap)
            for i in range(width):
                result[i] += values[i]
    if kind == POOL_ROOT:
        for i in range(width):
            out[i] = sqrtf(share * result[i])
    else:
        for i in range(width):
            out[i] = share * result[i]


cdef inline int pool_rows(
    Taps taps, Pooling pool, Py_ssize_t rows, int stride, int columns, float* out, Py_ssize_t width
) noexcept nogil:
    """One pool for row after row, whose sums the processor can overlap. It returns `columns`."""
    cdef Py_ssize_t row, reach = pool.count * pool.step
    for row in range(rows):
        if reach <= taps.first <= taps.last - reach:
            taps.inside = True
            pool_columns(taps, pool.kind, pool.count, columns, out + row * width)
        else:
            taps.inside = False
            pool_columns(taps, pool.kind, pool.count, columns, out + row * width)
        taps.first += stride
    return columns


@cython.final
cdef class PoolFrames(StretchPass):
    """Writes a row of `out` for every `pools.stride` of the `frames`."""

    cdef const float[:, ::1] frames
    cdef const int64_t[:] starts, lengths
    cdef const int[:, ::1] table
    cdef int stride

    def __init__(self, frames, pools, out):
        super().__init__(out)
        self.frames, self.starts, self.lengths = frames.values, frames.starts, frames.lengths
        self.table, self.stride = pools.table, pools.stride
        self.cost = 4.0 * out.total * pools.taps

    cdef void run_stretch(
        self, int clip, Py_ssize_t first, Py_ssize_t stop, float* scratch
    ) noexcept nogil:
        cdef Py_ssize_t entry, column, rows = stop - first, width = self.out.shape[1]
        cdef Taps taps = Taps(NULL, self.frames.shape[1], 0, 0, self.lengths[clip] - 1, False)
        cdef Pooling pool
        cdef float* out
        for entry in range(self.table.shape[0]):
            pool = (<const Pooling*>&self.table[entry, 0])[0]
            taps.first, taps.step, column = first * self.stride + pool.first, pool.step, 0
            while column < pool.width:
                taps.values = &self.frames[self.starts[clip], pool.source + column]
                out = &self.out[self.offsets[clip] + first, pool.target + column]
                if column + 4 * GROUP <= pool.width:
                    column += pool_rows(taps, pool, rows, self.stride, 4 * GROUP, out, width)
                elif column + GROUP <= pool.width:
                    column += pool_rows(taps, pool, rows, self.stride, GROUP, out, width)
                else:
                    column += pool_rows(taps, pool, rows, self.stride, 1, out, width)


@cython.final
cdef class Contrasts(StretchPass):
    """Writes a row of `out` for each of the `cells`, which hold levels and then fluxes."""

    cdef const float[:, ::1] cells, backgrounds

    def __init__(self, cells, backgrounds, out):
        super().__init__(out)
        self.cells, self.backgrounds = cells, backgrounds
        self.cost = 100.0 * out.values.size
        self.scratch_floats = 2 * (backgrounds.shape[1] + 2 * RIPPLE_MARGIN)

    cdef void run_stretch(
        self, int clip, Py_ssize_t first, Py_ssize_t stop, float* scratch
    ) noexcept nogil:
        cdef int group, band, bands = self.backgrounds.shape[1], groups = bands // GROUP
        cdef Py_ssize_t row, start = self.offsets[clip]
        cdef float* now = scratch + RIPPLE_MARGIN
        cdef float* before = now + bands + 2 * RIPPLE_MARGIN
        cdef float floor
        self.write_excess(start + max(first - 1, 0), now)
        for row in range(start + first, start + stop):
            now, before, floor = before, now, 0
            self.write_excess(row, now)
            for band in range(bands):
                floor += self.backgrounds[row, band]
            for group in range(groups):
                band = group * GROUP
                write_contrasts(
                    now + band, before + band, &self.cells[row, band],
                    &self.cells[row, bands + band], &self.backgrounds[row, band], floor / bands,
                    group, groups, &self.out[row, 0],
                )

    cdef void write_excess(self, Py_ssize_t row, float* out) noexcept nogil:
        cdef const float* cell = &self.cells[row, 0]
        cdef const float* background = &self.backgrounds[row, 0]
        cdef int band, bands = self.backgrounds.shape[1]
        for band in range(bands):
            out[band] = excess(cell[band], background[band])
        for band in range(RIPPLE_MARGIN):
            out[-1 - band], out[bands + band] = out[0], out[bands - 1]
