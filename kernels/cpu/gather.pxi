# Makes batches from frames: shuffling, stacking, mixup, jitter, normalising and input dropout in
# one pass. Neither an epoch's order nor the stacked matrix is ever stored.

cdef enum:
    GATHERED_ROWS = 6  # a task's, whose cache misses overlap


cdef struct Slot:
    int64_t step
    Py_ssize_t row  # within that step's batch

cdef struct Window:
    int clip, target
    Py_ssize_t first  # within the clip, so negative at its start


@cython.final
cdef class Gather(Pass):
    """Fills `out` (panels of any width) with the batches from a step on.

    `clips` gets each row's clip and its partner's, or their frames where each has its own targets.
    The rows that a short batch lacks are zeros, of clip -1. With no `training`, frames come in
    order and unaltered.
    """

    cdef const float[:, ::1] frames
    cdef const int64_t[:] starts
    cdef const int64_t[::1] offsets
    cdef const float[::1] mean, scale, jitter  # repeated for each frame of a window
    cdef float[:, :, ::1] out
    cdef int[:, ::1] clips
    cdef Py_ssize_t context, bands, batch_size, total
    cdef bint shuffles, jitters, by_frame
    cdef float mixup
    cdef Dropout dropout

    def __init__(self, frames, network, batch_size, out, clips, training=None):
        self.frames, self.starts, self.offsets = frames.values, frames.starts, frames.offsets
        self.context, self.bands = network.context, network.bands
        self.mean, self.scale = self.repeated(network.mean), self.repeated(network.scale)
        self.batch_size, self.total = batch_size, frames.total
        self.out, self.clips = out, clips
        if training is not None:
            self.shuffles, self.jitters = True, training.jitter is not None
            self.mixup, self.by_frame = training.mixup, training.by_frame
            self.jitter = self.repeated(training.jitter) if self.jitters else None
            self.dropout = dropout_on(0, training.dropout[0], training.seed)
        self.tasks = ceil_div(len(clips), GATHERED_ROWS)
        self.cost = 30 * out.size
        self.scratch_floats = 2 * self.context * self.bands

    cdef repeated(self, by_band):
        return by_band[None].repeat(self.context, axis=0).ravel() if self.context > 1 else by_band

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Window[GATHERED_ROWS] own, partners
        cdef Py_ssize_t i, first = task * GATHERED_ROWS
        cdef Py_ssize_t count = min(GATHERED_ROWS, self.clips.shape[0] - first)
        cdef Slot[GATHERED_ROWS] slots
        for i in range(count):
            slots[i] = Slot(step + (first + i) // self.batch_size, (first + i) % self.batch_size)
            own[i] = self.locate(slots[i], False)
            partners[i] = self.locate(slots[i], True) if self.mixup else own[i]
        for i in range(count):
            self.clips[first + i, 0], self.clips[first + i, 1] = own[i].target, partners[i].target
            self.stack(own[i], partners[i], slots[i], scratch)
            self.write(scratch, slots[i], first + i)

    cdef Window locate(self, Slot slot, bint partner) noexcept nogil:
        cdef Py_ssize_t i, steps_per_epoch = ceil_div(self.total, self.batch_size)
        cdef Py_ssize_t position = slot.step % steps_per_epoch * self.batch_size + slot.row
        cdef unsigned key, seed = self.dropout.seed, epoch = slot.step // steps_per_epoch
        if position >= self.total:
            return Window(-1, -1, 0)
        if self.shuffles:
            key = partner_key(seed, epoch) if partner else shuffle_key(seed, epoch)
            position = shuffled(position, self.total, key)
        cdef int clip = clip_at(<const long long*>&self.offsets[0], self.starts.shape[0], position)
        cdef Py_ssize_t first = position - self.offsets[clip] - self.context // 2
        cdef Window window = Window(clip, position if self.by_frame else clip, first)
        cdef const float* values = self.frame(window, 0)
        if self.shuffles:
            for i in range(self.context * self.bands // FLOATS_PER_LINE + 1):
                prefetch(values + i * FLOATS_PER_LINE)
        return window

    cdef inline const float* frame(self, Window window, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t last = self.offsets[window.clip + 1] - self.offsets[window.clip] - 1
        return &self.frames[self.starts[window.clip] + min(max(window.first + index, 0), last), 0]

    cdef const float* frames_of(self, Window window, float* spare) noexcept nogil:
        """They lie end to end already, unless an edge frame repeats."""
        cdef Py_ssize_t index, bands = self.bands, last = self.context - 1
        if self.frame(window, last) - self.frame(window, 0) == last * bands:
            return self.frame(window, 0)
        for index in range(self.context):
            memcpy(spare + index * bands, self.frame(window, index), bands * sizeof(float))
        return spare

    cdef void stack(self, Window own, Window partner, Slot slot, float* out) noexcept nogil:
        cdef Py_ssize_t i, width = self.context * self.bands
        if own.clip < 0:
            memset(out, 0, width * sizeof(float))
            return
        cdef const float* mean = &self.mean[0]
        cdef const float* scale = &self.scale[0]
        cdef const float* values = self.frames_of(own, out)
        if self.mixup:
            values = self.mix(values, self.frames_of(partner, out + width), slot, out)
        if self.jitters:
            values = self.add_jitter(values, slot, out)
        for i in range(width):
            out[i] = (values[i] - mean[i]) * scale[i]

    cdef inline float* mix(
        self, const float* values, const float* other, Slot slot, float* out
    ) noexcept nogil:
        cdef float share = partner_share(self.dropout.seed, slot.step, slot.row, self.mixup)
        cdef Py_ssize_t i
        for i in range(self.context * self.bands):
            out[i] = values[i] + share * (other[i] - values[i])
        return out

    cdef inline float* add_jitter(self, const float* values, Slot slot, float* out) noexcept nogil:
        cdef float draw = jitter_draw(self.dropout.seed, slot.step, slot.row)
        cdef const float* jitter = &self.jitter[0]
        cdef Py_ssize_t i
        for i in range(self.context * self.bands):
            out[i] = values[i] + draw * jitter[i]
        return out

    cdef void write(self, float* stacked, Slot slot, Py_ssize_t row) noexcept nogil:
        cdef Dropout dropout = self.dropout
        cdef unsigned key = dropout_key(dropout.seed, slot.step, dropout.layer)
        cdef int width = self.context * self.bands, panel_width = self.out.shape[2]
        cdef Py_ssize_t panel, count
        if dropout.threshold:
            drop(stacked, width, dropout, key, slot.row * width)
        for panel in range(self.out.shape[0]):
            count = min(panel_width, width - panel * panel_width)
            copy_floats(stacked + panel * panel_width, count, &self.out[panel, row, 0])
