# A layer's weight gradient, with the momentum update as its epilogue. The gradient exists only a
# block at a time in the cache, and weights and velocities are read and written once.

cdef enum:
    GRADIENT_ROWS = 64


@cython.final
cdef class Update(Product):
    """Moves `layer` and its `velocity` by the gradient `deltas.T @ inputs`, at `rate`.

    The deltas of a `hidden` layer are mostly zeros.
    """

    cdef const float[:, :, ::1] inputs, deltas
    cdef float[:, :, ::1] weights, bias, weight_velocity, bias_velocity
    cdef float momentum, weight_decay
    cdef public float rate

    def __init__(
        self, layer, velocity, inputs, deltas, *, hidden, momentum, weight_decay, overlaps
    ):
        super().__init__(
            rows=layer.outputs,
            terms=inputs.shape[1],
            panels=len(inputs),
            sparse=hidden,
            grain=PANEL,
            most_rows=GRADIENT_ROWS,
        )
        self.weights, self.bias = layer.weights, layer.bias
        self.weight_velocity, self.bias_velocity = velocity.weights, velocity.bias
        self.inputs, self.deltas = inputs, deltas
        self.momentum, self.weight_decay, self.overlaps = momentum, weight_decay, overlaps
        self.cost += 10 * layer.weights.size
        self.scratch_floats = GROUP * GRADIENT_ROWS * PANEL

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Block block = self.block(task)
        cdef Panels gradient = panels_at(scratch, GRADIENT_ROWS)
        cdef Py_ssize_t span, i, first = block.first_row // PANEL
        clear(gradient, block)
        for span in range(ceil_div(self.terms, SPAN)):
            for i in range(ceil_div(block.rows, PANEL)):
                add_span(
                    columns_of(&self.deltas[first + i, span * SPAN, 0]),
                    min(PANEL, block.rows - i * PANEL),
                    min(SPAN, self.terms - span * SPAN),
                    panels_at(&self.inputs[block.first_panel, span * SPAN, 0], self.terms),
                    block.panels,
                    Panels(gradient.values + i * PANEL * PANEL, gradient.step),
                )
        for i in range(block.panels):
            self.descend(
                &self.weights[block.first_panel + i, block.first_row, 0],
                &self.weight_velocity[block.first_panel + i, block.first_row, 0],
                gradient.values + i * gradient.step,
                block.rows * PANEL,
            )
        if block.first_panel == 0:
            for i in range(first, first + ceil_div(block.rows, PANEL)):
                sum_rows(<const vector*>&self.deltas[i, 0, 0], self.terms, <vector*>scratch)
                self.descend(&self.bias[i, 0, 0], &self.bias_velocity[i, 0, 0], scratch, PANEL)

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


cdef inline void sum_rows(const vector* panel, Py_ssize_t rows, vector* out) noexcept nogil:
    cdef vector low = splat(0), high = splat(0)
    cdef Py_ssize_t row
    for row in range(rows):
        low += panel[2 * row]
        high += panel[2 * row + 1]
    out[0], out[1] = low, high
