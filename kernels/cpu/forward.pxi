# A layer's forward pass. Bias, ReLU and the next layer's dropout are applied to each block of the
# product while it is in the cache. No mask is stored: a dropped unit is a zero.
#
# Weights are stored as outputs × inputs, which suits the other two passes. This one transposes a
# span of them at a time into the L1 cache, so there is no second copy to keep up to date.


@cython.final
cdef class Forward(Product):
    """`out = inputs @ weights.T + bias` for layer `index`; if `hidden`, then ReLU and dropout."""

    cdef const float[:, :, ::1] inputs, weights, bias
    cdef float[:, :, ::1] out
    cdef unsigned width
    cdef bint hidden
    cdef Dropout dropout

    def __init__(self, layer, inputs, out, *, index, hidden, dropout, seed):
        super().__init__(rows=out.shape[1], terms=layer.inputs, panels=len(out), sparse=index > 0)
        self.weights, self.bias, self.width = layer.weights, layer.bias, layer.outputs
        self.inputs, self.out, self.hidden = inputs, out, hidden
        self.dropout = dropout_on(index + 1, dropout, seed)
        self.scratch_floats = GROUP * SPAN * PANEL

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Block block = self.block(task)
        cdef Panels out = panels_at(&self.out[block.first_panel, block.first_row, 0], self.rows)
        cdef Panels weights = panels_at(scratch, SPAN)
        cdef Py_ssize_t span, terms, panel
        cdef Factor inputs
        clear(out, block)
        for span in range(ceil_div(self.terms, SPAN)):
            terms = min(SPAN, self.terms - span * SPAN)
            inputs = rows_of(&self.inputs[span * SPAN // PANEL, block.first_row, 0], self.rows)
            self.fetch_weights(block, span, terms, weights)
            add_span(inputs, block.rows, terms, weights, block.panels, out)
        for panel in range(block.first_panel, block.first_panel + block.panels):
            if self.dropout.threshold:
                self.finish(block, panel, step, True, True)
            else:
                self.finish(block, panel, step, self.hidden, False)

    cdef void fetch_weights(
        self, Block block, Py_ssize_t span, Py_ssize_t terms, Panels out
    ) noexcept nogil:
        cdef Py_ssize_t run, panel, source, first = block.first_panel * PANEL
        for run in range(ceil_div(terms, PANEL)):
            source = span * SPAN // PANEL + run
            for panel in range(block.panels):
                transpose_panel_square(
                    <const vector*>&self.weights[source, first + panel * PANEL, 0],
                    vector_at(out, run * PANEL, 2 * panel),
                )

    cdef inline void finish(
        self, Block block, Py_ssize_t panel, int64_t step, bint rectifies, bint drops
    ) noexcept nogil:
        cdef Dropout dropout = self.dropout
        cdef unsigned key = dropout_key(dropout.seed, step, dropout.layer)
        cdef unsigned element = block.first_row * self.width + panel * PANEL
        cdef float* out = &self.out[panel, block.first_row, 0]
        cdef float[PANEL] bias
        cdef float value
        cdef int _row, lane
        memcpy(bias, &self.bias[panel, 0, 0], sizeof(bias))
        for _row in range(block.rows):
            for lane in range(PANEL):
                value = out[lane] + bias[lane]
                if rectifies and value < 0:  # so a NaN passes
                    value = 0
                if drops:
                    value *= dropout_factor(dropout, key, element + lane)
                out[lane] = value
            out += PANEL
            element += self.width
