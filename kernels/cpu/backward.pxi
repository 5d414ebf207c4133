# A layer's backward pass, with the ReLU and the dropout below it as its epilogue. A unit that
# either of them silenced is a zero among the layer's inputs, so those serve as the mask.


@cython.final
cdef class Backward(Product):
    """`out = deltas @ weights / (1 - dropout)` where `inputs` is positive, and else 0.

    With no `inputs` it is the bare product. The deltas of a `hidden` layer are mostly zeros.
    """

    cdef const float[:, :, ::1] deltas, weights, inputs
    cdef float[:, :, ::1] out
    cdef float gain
    cdef bint masks

    def __init__(self, layer, inputs, deltas, out, *, hidden, dropout):
        super().__init__(rows=out.shape[1], terms=layer.outputs, panels=len(out), sparse=hidden)
        self.weights, self.inputs, self.deltas, self.out = layer.weights, inputs, deltas, out
        self.gain, self.masks = dropout_on(0, dropout, 0).gain, inputs is not None

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Block block = self.block(task)
        cdef Panels out = panels_at(&self.out[block.first_panel, block.first_row, 0], self.rows)
        cdef Py_ssize_t span, panel
        clear(out, block)
        for span in range(ceil_div(self.terms, SPAN)):
            add_span(
                rows_of(&self.deltas[span * SPAN // PANEL, block.first_row, 0], self.rows),
                block.rows,
                min(SPAN, self.terms - span * SPAN),
                panels_at(&self.weights[block.first_panel, span * SPAN, 0], self.weights.shape[1]),
                block.panels,
                out,
            )
        if self.masks:
            for panel in range(block.first_panel, block.first_panel + block.panels):
                self.finish(block, panel)

    cdef inline void finish(self, Block block, Py_ssize_t panel) noexcept nogil:
        cdef const float* inputs = &self.inputs[panel, block.first_row, 0]
        cdef float* out = &self.out[panel, block.first_row, 0]
        cdef float gain = self.gain
        cdef Py_ssize_t i
        for i in range(block.rows * PANEL):
            out[i] *= gain if inputs[i] > 0 else <float>0
