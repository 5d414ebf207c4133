# Makes batches from frames: shuffling, stacking, normalising and input dropout in one pass.
# Neither an epoch's order nor the stacked matrix is ever stored.

cdef enum:
    GATHERED_ROWS = 6  # a task's, whose cache misses overlap


cdef struct Window:
    int clip
    Py_ssize_t first  # within the clip, so negative at its start


@cython.final
cdef class Gather(Pass):
    """Fills `out` (panels of any width) with the batches from a step on, and `clips` by row.

    The rows that a short batch lacks are zeros, of clip -1. With no `seed`, frames come in order.
    """

    cdef const float[:, ::1] frames
    cdef const int64_t[:] starts
    cdef const int64_t[::1] offsets
    cdef const float[::1] mean, scale
    cdef float[:, :, ::1] out
    cdef int[::1] clips
    cdef Py_ssize_t context, bands, batch_size, total
    cdef bint shuffles
    cdef Dropout dropout

    def __init__(self, frames, network, batch_size, out, clips, *, seed=None, dropout=0.0):
        self.frames, self.starts, self.offsets = frames.values, frames.starts, frames.offsets
        self.mean, self.scale = network.mean, network.scale
        self.context, self.bands = network.context, network.bands
        self.batch_size, self.total = batch_size, frames.total
        self.out, self.clips = out, clips
        self.shuffles = seed is not None
        self.dropout = dropout_on(0, dropout, seed or 0)
        self.tasks = ceil_div(len(clips), GATHERED_ROWS)
        self.cost = 30 * out.size
        self.scratch_floats = self.context * self.bands

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Window[GATHERED_ROWS] windows
        cdef Py_ssize_t row, first = task * GATHERED_ROWS
        cdef Py_ssize_t stop = min(first + GATHERED_ROWS, self.clips.shape[0])
        for row in range(first, stop):
            windows[row - first] = self.locate(step + row // self.batch_size, row % self.batch_size)
        for row in range(first, stop):
            self.clips[row] = windows[row - first].clip
            self.stack(windows[row - first], scratch)
            self.write(scratch, step + row // self.batch_size, row)

    cdef Window locate(self, int64_t step, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t i, steps_per_epoch = ceil_div(self.total, self.batch_size)
        cdef Py_ssize_t position = step % steps_per_epoch * self.batch_size + row
        if position >= self.total:
            return Window(-1, 0)
        if self.shuffles:
            position = shuffled(
                position, self.total, shuffle_key(self.dropout.seed, step // steps_per_epoch)
            )
        cdef int clip = clip_at(<const long long*>&self.offsets[0], self.starts.shape[0], position)
        cdef Window window = Window(clip, position - self.offsets[clip] - self.context // 2)
        cdef const float* values = self.frame(window, 0)
        for i in range(self.context * self.bands // FLOATS_PER_LINE + 1):
            prefetch(values + i * FLOATS_PER_LINE)
        return window

    cdef inline const float* frame(self, Window window, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t last = self.offsets[window.clip + 1] - self.offsets[window.clip] - 1
        return &self.frames[self.starts[window.clip] + min(max(window.first + index, 0), last), 0]

    cdef void stack(self, Window window, float* stacked) noexcept nogil:
        cdef const float* mean = &self.mean[0]
        cdef const float* scale = &self.scale[0]
        cdef const float* frame
        cdef Py_ssize_t index, band, bands = self.bands
        if window.clip < 0:
            memset(stacked, 0, self.context * bands * sizeof(float))
            return
        for index in range(self.context):
            frame = self.frame(window, index)
            for band in range(bands):
                stacked[index * bands + band] = (frame[band] - mean[band]) * scale[band]

    cdef void write(self, float* stacked, int64_t step, Py_ssize_t row) noexcept nogil:
        cdef Dropout dropout = self.dropout
        cdef unsigned key = dropout_key(dropout.seed, step, dropout.layer)
        cdef int column, width = self.context * self.bands, panel_width = self.out.shape[2]
        cdef unsigned first = row % self.batch_size * width
        cdef Py_ssize_t panel, count
        if dropout.threshold:
            for column in range(width):
                stacked[column] *= dropout_factor(dropout, key, first + column)
        for panel in range(self.out.shape[0]):
            count = min(panel_width, width - panel * panel_width)
            copy_floats(stacked + panel * panel_width, count, &self.out[panel, row, 0])
