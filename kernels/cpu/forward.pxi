# A layer's forward pass. Bias, ReLU and the next layer's dropout are applied to each block of the
# product while it is in the L1 cache. No mask is stored: a dropped unit is a zero.


@cython.final
cdef class Forward(Product):
    """`out = inputs @ weights + bias` for layer `index`; if `hidden`, then ReLU and dropout."""

    cdef const float[:, :, ::1] inputs, weights, bias
    cdef float[:, :, ::1] out
    cdef unsigned width
    cdef bint hidden
    cdef Dropout dropout

    def __init__(self, layer, inputs, out, *, index, hidden, dropout, seed):
        self.weights, self.bias, self.width = layer.weights, layer.bias, layer.outputs
        self.inputs, self.out, self.hidden = inputs, out, hidden
        self.dropout = dropout_on(index + 1, dropout, seed)
        self.divide(self.out.shape[0], self.out.shape[1], layer.inputs)

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Block block = self.block(task)
        multiply(
            rows_of(&self.inputs[0, block.first, 0], self.rows),
            block.rows,
            &self.weights[block.panel, 0, 0],
            self.terms,
            &self.out[block.panel, block.first, 0],
        )
        if self.dropout.threshold:
            self.finish(block, step, True, True)
        else:
            self.finish(block, step, self.hidden, False)

    cdef inline void finish(
        self, Block block, int64_t step, bint rectifies, bint drops
    ) noexcept nogil:
        cdef Dropout dropout = self.dropout
        cdef unsigned key = dropout_key(dropout.seed, step, dropout.layer)
        cdef int lane
        cdef unsigned element = block.first * self.width + block.panel * PANEL
        cdef float* out = &self.out[block.panel, block.first, 0]
        cdef float[PANEL] bias
        cdef float value
        cdef Py_ssize_t _row
        memcpy(bias, &self.bias[block.panel, 0, 0], sizeof(bias))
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
