# Log-mel frames to MFCCs. A task transforms a stretch of frames with its margins into the cache,
# and takes the deltas and accelerations from there.

cdef enum:
    CEPSTRA_FRAMES = 112  # a task's
    DELTA_FRAMES = 9


@cython.final
cdef class Cepstra(Pass):
    """Writes a row of `out` for each of the `frames`. `basis` is the layout's, as panels."""

    cdef const float[:, ::1] frames, slopes
    cdef const float[:, :, ::1] basis
    cdef const int64_t[:] starts, lengths
    cdef const int64_t[::1] offsets, first_tasks
    cdef float[:, ::1] out

    def __init__(self, frames, basis, slopes, out):
        self.frames, self.starts, self.lengths = frames.values, frames.starts, frames.lengths
        self.basis, self.slopes, self.out, self.offsets = basis, slopes, out, frames.offsets
        self.first_tasks = block_offsets(frames, CEPSTRA_FRAMES)
        self.tasks = self.first_tasks[self.starts.shape[0]]
        self.cost = 3.0 * frames.total * basis.size
        self.scratch_floats = (CEPSTRA_FRAMES + DELTA_FRAMES) * PANEL

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef int clip = clip_at(<const long long*>&self.first_tasks[0], self.starts.shape[0], task)
        cdef Py_ssize_t length = self.lengths[clip], count = self.out.shape[1] // 3
        cdef Py_ssize_t first = (task - self.first_tasks[clip]) * CEPSTRA_FRAMES
        cdef Py_ssize_t stop = min(first + CEPSTRA_FRAMES, length)
        cdef Py_ssize_t low = first_neighbour(first, length), bands = self.frames.shape[1]
        cdef Py_ssize_t rows = min(first_neighbour(stop - 1, length) + DELTA_FRAMES, length) - low
        cdef Py_ssize_t panel, frame, row, width
        cdef float[PANEL] slope
        cdef float* out
        cdef int order
        cdef Factor frames = Factor(&self.frames[self.starts[clip] + low, 0], bands, 1, PANEL)
        for panel in range(self.basis.shape[0]):
            memset(scratch, 0, rows * PANEL * sizeof(float))
            add_dense(frames, rows, &self.basis[panel, 0, 0], bands, scratch)
            for row in range(rows, DELTA_FRAMES):
                copy_floats(scratch + (rows - 1) * PANEL, PANEL, scratch + row * PANEL)
            width = min(PANEL, count - panel * PANEL)
            for frame in range(first, stop):
                out = &self.out[self.offsets[clip] + frame, panel * PANEL]
                copy_floats(scratch + (frame - low) * PANEL, width, out)
                row = first_neighbour(frame, length) - low
                for order in range(2):
                    weigh_rows(<vector*>scratch + 2 * row, &self.slopes[order, 0], <vector*>slope)
                    copy_floats(slope, width, out + (order + 1) * count)


cdef inline Py_ssize_t first_neighbour(Py_ssize_t frame, Py_ssize_t length) noexcept nogil:
    return max(min(frame - DELTA_FRAMES // 2, length - DELTA_FRAMES), 0)


cdef inline void weigh_rows(const vector* panel, const float* weights, vector* out) noexcept nogil:
    cdef vector low = splat(0), high = splat(0)
    cdef int row
    for row in range(DELTA_FRAMES):
        low += splat(weights[row]) * panel[2 * row]
        high += splat(weights[row]) * panel[2 * row + 1]
    out[0], out[1] = low, high
