# A layer's backward pass, with the ReLU and the dropout below it as its epilogue. A unit that
# either of them silenced is a zero among the layer's inputs, so those serve as the mask.


@cython.final
cdef class Backward(Product):
    """`out = deltas @ weights / (1 - dropout)` where `inputs` is positive, and else 0.

    With no `inputs` it is the bare product. The deltas of a `hidden` layer are mostly zeros.
    """

    cdef const float[:, :, ::1] inputs
    cdef float[:, :, ::1] out
    cdef float gain
    cdef bint masks

    def __init__(self, layer, inputs, deltas, out, *, hidden, dropout, bf16=False):
        super().__init__(
            deltas,
            layer.weights,
            transposed=NEITHER,
            rows=out.shape[1],
            terms=layer.outputs,
            panels=len(out),
            sparse=hidden,
            bf16=bf16,
        )
        self.inputs, self.out = inputs, out
        self.gain, self.masks = dropout_on(0, dropout, 0).gain, inputs is not None

    cdef void finish(
        self, const float* sums, Py_ssize_t panel, Py_ssize_t row, Py_ssize_t rows, int64_t step
    ) noexcept nogil:
        cdef float* out = &self.out[panel, row, 0]
        if not self.masks:
            memcpy(out, sums, rows * PANEL * sizeof(float))
            return
        cdef const float* inputs = &self.inputs[panel, row, 0]
        cdef float gain = self.gain
        cdef Py_ssize_t i
        for i in range(rows * PANEL):
            out[i] = sums[i] * (gain if inputs[i] > 0 else <float>0)
