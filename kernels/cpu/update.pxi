# A layer's weight gradient, with the momentum update as its epilogue. The gradient exists only a
# block at a time in the cache, and weights and velocities are read and written once.


@cython.final
cdef class Update(Product):
    """Moves `layer` and its `velocity` by the gradient `deltas.T @ inputs`, at `rate`.

    The deltas of a `hidden` layer are mostly zeros.
    """

    cdef float[:, :, ::1] weights, bias, weight_velocity, bias_velocity
    cdef float momentum, weight_decay
    cdef public float rate

    def __init__(
        self, layer, velocity, inputs, deltas, *, hidden, momentum, weight_decay, overlaps,
        bf16=False,
    ):
        super().__init__(
            deltas,
            inputs,
            transposed=LEFT,
            rows=layer.outputs,
            terms=inputs.shape[1],
            panels=len(inputs),
            sparse=hidden,
            bf16=bf16,
        )
        self.weights, self.bias = layer.weights, layer.bias
        self.weight_velocity, self.bias_velocity = velocity.weights, velocity.bias
        self.momentum, self.weight_decay, self.overlaps = momentum, weight_decay, overlaps
        self.cost += 10 * layer.weights.size

    cdef void finish(
        self, const float* sums, Py_ssize_t panel, Py_ssize_t row, Py_ssize_t rows, int64_t step
    ) noexcept nogil:
        cdef Py_ssize_t i
        self.descend(
            &self.weights[panel, row, 0], &self.weight_velocity[panel, row, 0], sums, rows * PANEL
        )
        if panel == 0:
            for i in range(row // PANEL, ceil_div(row + rows, PANEL)):
                self.move_bias(i)

    cdef void move_bias(self, Py_ssize_t panel) noexcept nogil:
        """A bias is the weight of an input of 1, so its deltas are rounded like the others."""
        cdef const vector* deltas = <const vector*>&self.left[panel, 0, 0]
        cdef vector[2] sums = [splat(0), splat(0)]
        cdef vector delta
        cdef Py_ssize_t row, half
        for row in range(self.terms):
            for half in range(2):
                delta = deltas[2 * row + half]
                sums[half] += narrow_pairs(splat(0), delta) if self.bf16 else delta
        self.descend(&self.bias[panel, 0, 0], &self.bias_velocity[panel, 0, 0], <float*>sums, PANEL)

    cdef inline void descend(
        self, float* values, float* velocities, const float* gradient, Py_ssize_t count
    ) noexcept nogil:
        cdef float rate = self.rate, momentum = self.momentum, decay = self.weight_decay
        cdef float value, velocity
        cdef Py_ssize_t i
        for i in range(count):
            value = values[i]
            velocity = next_velocity(velocities[i], value, gradient[i], rate, momentum, decay)
            velocities[i], values[i] = velocity, value + velocity
