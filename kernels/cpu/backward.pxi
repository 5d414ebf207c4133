# A layer's backward pass, through the ReLU and the dropout below it. Each task transposes the
# weights that it needs into its scratch memory, so no transposed copy has to be kept up to date.


@cython.final
cdef class Backward(Product):
    """`out = deltas @ weights.T / (1 - dropout)` where `inputs` is positive, and else 0."""

    cdef const float[:, :, ::1] deltas, weights, inputs
    cdef float[:, :, ::1] out
    cdef float gain

    def __init__(self, layer, inputs, deltas, out, *, dropout):
        self.weights, self.inputs, self.deltas, self.out = layer.weights, inputs, deltas, out
        self.gain = dropout_on(0, dropout, 0).gain
        self.divide(self.out.shape[0], self.out.shape[1], layer.outputs)
        self.scratch_floats = self.weights.shape[0] * PANEL * PANEL

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Block block = self.block(task)
        cdef const float* inputs = &self.inputs[block.panel, block.first, 0]
        cdef float* out = &self.out[block.panel, block.first, 0]
        cdef float gain = self.gain
        cdef Py_ssize_t panel, i
        for panel in range(self.weights.shape[0]):
            transpose_panel_square(
                <const vector*>&self.weights[panel, block.panel * PANEL, 0],
                <vector*>scratch + 2 * PANEL * panel,
            )
        multiply(
            rows_of(&self.deltas[0, block.first, 0], self.rows),
            block.rows,
            scratch,
            self.terms,
            out,
        )
        for i in range(block.rows * PANEL):
            out[i] *= gain if inputs[i] > 0 else <float>0


cdef inline void transpose_panel_square(const vector* source, vector* out) noexcept nogil:
    """PANEL rows of a panel are two by two squares of vectors."""
    cdef vector[LANES] square
    cdef int down, across, i
    for down in range(2):
        for across in range(2):
            for i in range(LANES):
                square[i] = source[2 * (down * LANES + i) + across]
            transpose(square)
            for i in range(LANES):
                out[2 * (across * LANES + i) + down] = square[i]
