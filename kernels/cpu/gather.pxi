# Makes batches from frames: shuffling, stacking, mixup, jitter, normalising and input dropout in
# one pass. Neither an epoch's order nor the stacked matrix is ever stored.

cdef enum:
    GATHERED_ROWS = 6  # a task's, whose cache misses overlap


cdef struct Slot:
    int64_t step
    Py_ssize_t row  # within that step's batch

cdef struct Window:
    int clip
    Py_ssize_t first  # within the clip, so negative at its start


@cython.final
cdef class Gather(Pass):
    """Fills `out` (panels of any width) with the batches from a step on.

    `clips` gets each row's clip and its partner's. The rows that a short batch lacks are zeros, of
    clip -1. With no `training`, frames come in order and unaltered.
    """

    cdef const float[:, ::1] frames
    cdef const int64_t[:] starts
    cdef const int64_t[::1] offsets
    cdef const float[::1] mean, scale, jitter
    cdef float[:, :, ::1] out
    cdef int[:, ::1] clips
    cdef Py_ssize_t context, bands, batch_size, total
    cdef bint shuffles, jitters
    cdef float mixup
    cdef Dropout dropout

    def __init__(self, frames, network, batch_size, out, clips, training=None):
        self.frames, self.starts, self.offsets = frames.values, frames.starts, frames.offsets
        self.mean, self.scale = network.mean, network.scale
        self.context, self.bands = network.context, network.bands
        self.batch_size, self.total = batch_size, frames.total
        self.out, self.clips = out, clips
        if training is not None:
            self.shuffles, self.jitters = True, training.jitter is not None
            self.mixup, self.jitter = training.mixup, training.jitter
            self.dropout = dropout_on(0, training.dropout[0], training.seed)
        self.tasks = ceil_div(len(clips), GATHERED_ROWS)
        self.cost = 30 * out.size
        self.scratch_floats = self.context * self.bands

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
            self.clips[first + i, 0], self.clips[first + i, 1] = own[i].clip, partners[i].clip
            self.stack(own[i], partners[i], slots[i], scratch)
            self.write(scratch, slots[i], first + i)

    cdef Window locate(self, Slot slot, bint partner) noexcept nogil:
        cdef Py_ssize_t i, steps_per_epoch = ceil_div(self.total, self.batch_size)
        cdef Py_ssize_t position = slot.step % steps_per_epoch * self.batch_size + slot.row
        cdef unsigned key, seed = self.dropout.seed, epoch = slot.step // steps_per_epoch
        if position >= self.total:
            return Window(-1, 0)
        if self.shuffles:
            key = partner_key(seed, epoch) if partner else shuffle_key(seed, epoch)
            position = shuffled(position, self.total, key)
        cdef int clip = clip_at(<const long long*>&self.offsets[0], self.starts.shape[0], position)
        cdef Window window = Window(clip, position - self.offsets[clip] - self.context // 2)
        cdef const float* values = self.frame(window, 0)
        for i in range(self.context * self.bands // FLOATS_PER_LINE + 1):
            prefetch(values + i * FLOATS_PER_LINE)
        return window

    cdef inline const float* frame(self, Window window, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t last = self.offsets[window.clip + 1] - self.offsets[window.clip] - 1
        return &self.frames[self.starts[window.clip] + min(max(window.first + index, 0), last), 0]

    cdef void stack(self, Window own, Window partner, Slot slot, float* out) noexcept nogil:
        cdef const float* mean = &self.mean[0]
        cdef const float* scale = &self.scale[0]
        cdef const float* frame
        cdef Py_ssize_t index, band, bands = self.bands
        if own.clip < 0:
            memset(out, 0, self.context * bands * sizeof(float))
            return
        for index in range(self.context):
            frame = self.frame(own, index)
            if self.mixup:
                frame = self.mix(frame, self.frame(partner, index), slot, out)
            if self.jitters:
                frame = self.add_jitter(frame, slot, out)
            for band in range(bands):
                out[band] = (frame[band] - mean[band]) * scale[band]
            out += bands

    cdef inline float* mix(
        self, const float* frame, const float* other, Slot slot, float* out
    ) noexcept nogil:
        cdef float share = partner_share(self.dropout.seed, slot.step, slot.row, self.mixup)
        cdef Py_ssize_t band
        for band in range(self.bands):
            out[band] = frame[band] + share * (other[band] - frame[band])
        return out

    cdef inline float* add_jitter(self, const float* frame, Slot slot, float* out) noexcept nogil:
        cdef float draw = jitter_draw(self.dropout.seed, slot.step, slot.row)
        cdef const float* jitter = &self.jitter[0]
        cdef Py_ssize_t band
        for band in range(self.bands):
            out[band] = frame[band] + draw * jitter[band]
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
