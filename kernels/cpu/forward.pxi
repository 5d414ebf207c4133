# A layer's forward pass. Bias, ReLU and the next layer's dropout are applied to each block of the
# product while it is in the cache. No mask is stored: a dropped unit is a zero.
#
# Weights that learn are stored as outputs × inputs, which suits the other two passes. This one
# transposes a few of them at a time into the L1 cache, so there is no second copy to keep up.

from libc.math cimport INFINITY


@cython.final
cdef class Forward(Product):
    """`out = inputs @ weights.T + bias` for layer `index`; if `hidden`, then ReLU and dropout."""

    cdef const float[:, :, ::1] bias
    cdef const int64_t[::1] depths
    cdef float[:, :, ::1] out
    cdef unsigned width
    cdef bint hidden
    cdef Dropout dropout

    def __init__(self, layer, inputs, out, *, index, hidden, dropout, seed, bf16=False):
        super().__init__(
            inputs,
            layer.weights,
            transposed=RIGHT if layer.depths is None else NEITHER,
            rows=out.shape[1],
            terms=layer.inputs,
            panels=len(out),
            sparse=index > 0,
            bf16=bf16,
        )
        self.bias, self.width, self.out, self.hidden = layer.bias, layer.outputs, out, hidden
        self.dropout, self.depths = dropout_on(index + 1, dropout, seed), layer.depths

    cdef Py_ssize_t depth(self, Py_ssize_t panel, Py_ssize_t panels) noexcept nogil:
        cdef Py_ssize_t i, most = 0
        if self.transposed == RIGHT:
            return self.terms
        for i in range(panel, panel + panels):
            most = max(most, self.depths[i])
        return most

    cdef void finish(
        self, const float* sums, Py_ssize_t panel, Py_ssize_t row, Py_ssize_t rows, int64_t step
    ) noexcept nogil:
        cdef Dropout dropout = self.dropout
        cdef unsigned key = dropout_key(dropout.seed, step, dropout.layer)
        cdef unsigned width = self.width, element = row * width + panel * PANEL
        cdef const float* bias = &self.bias[panel, 0, 0]
        cdef float* out = &self.out[panel, row, 0]
        cdef Py_ssize_t i
        add_bias(<vector*>sums, <vector*>bias, rows, 0 if self.hidden else -INFINITY, <vector*>out)
        if dropout.threshold:
            for i in range(rows):
                drop(out + i * PANEL, PANEL, dropout, key, element + i * width)


cdef inline void add_bias(
    const vector* sums, const vector* bias, Py_ssize_t rows, float least, vector* out
) noexcept nogil:
    cdef vector[2] halves = [bias[0], bias[1]]
    cdef Py_ssize_t row, half
    for row in range(rows):
        for half in range(2):
            out[2 * row + half] = larger(splat(least), sums[2 * row + half] + halves[half])
