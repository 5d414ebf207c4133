# Between callers' plain matrices and panels. Either way can apply the dropout on a network's
# inputs: to the inputs on their way in, and to their gradient on its way out.

cdef enum:
    MOVED_ROWS = 32  # a task's
    COST_OF_A_MOVE = 15


cdef class Move(Pass):
    """The panels hold one batch of the matrix's rows. Steps take the batches in turn."""

    cdef const float[:, ::1] matrix
    cdef float[:, :, ::1] panels
    cdef Dropout dropout
    cdef bint packs

    def __init__(self, matrix, panels, *, dropout=0.0, seed=0):
        self.matrix, self.panels, self.dropout = matrix, panels, dropout_on(0, dropout, seed)
        self.tasks = ceil_div(self.panels.shape[1], MOVED_ROWS)
        self.cost = COST_OF_A_MOVE * panels.size

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t batch_size = self.panels.shape[1], width = self.matrix.shape[1]
        cdef Py_ssize_t first = step % ceil_div(self.matrix.shape[0], batch_size) * batch_size
        cdef Py_ssize_t stop = min(batch_size, self.matrix.shape[0] - first), row, panel, count
        cdef Dropout dropout = self.dropout
        cdef unsigned key = dropout_key(dropout.seed, step, dropout.layer), element
        cdef float* source
        cdef float* out
        cdef int lane
        for row in range(task * MOVED_ROWS, min((task + 1) * MOVED_ROWS, stop)):
            for panel in range(self.panels.shape[0]):
                source = &self.panels[panel, row, 0]
                out = <float*>&self.matrix[first + row, panel * PANEL]
                if self.packs:
                    source, out = out, source
                count, element = min(PANEL, width - panel * PANEL), row * width + panel * PANEL
                if dropout.threshold:
                    for lane in range(count):
                        out[lane] = source[lane] * dropout_factor(dropout, key, element + lane)
                else:
                    copy_floats(source, count, out)


@cython.final
cdef class Pack(Move):
    """From `matrix` to `panels`."""

    def __cinit__(self):
        self.packs = True


@cython.final
cdef class Unpack(Move):
    """From `panels` to `matrix`."""
