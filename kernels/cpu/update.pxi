# A layer's weight gradient, with the momentum update as its epilogue. The gradient exists only as
# a square of PANEL × PANEL on the stack, and weights and velocities are read and written once.

cdef enum:
    MOST_SLAB_FLOATS = 65536  # so that the inputs of a task stay in the L2 cache


@cython.final
cdef class Update(Pass):
    """Moves `layer` and its `velocity` by the gradient `inputs.T @ deltas`, at `rate`.

    A task takes one panel of deltas and a slab of several panels of inputs.
    """

    cdef const float[:, :, ::1] inputs, deltas
    cdef float[:, :, ::1] weights, bias, weight_velocity, bias_velocity
    cdef Py_ssize_t width, slabs
    cdef float momentum, weight_decay
    cdef public float rate

    def __init__(self, layer, velocity, inputs, deltas, *, momentum, weight_decay, overlaps):
        self.weights, self.bias, self.width = layer.weights, layer.bias, layer.inputs
        self.weight_velocity, self.bias_velocity = velocity.weights, velocity.bias
        self.inputs, self.deltas = inputs, deltas
        self.momentum, self.weight_decay, self.overlaps = momentum, weight_decay, overlaps
        self.slabs = min(
            len(inputs),
            max(ceil_div(inputs.size, MOST_SLAB_FLOATS), ceil_div(ENOUGH_TASKS, len(deltas))),
        )
        self.tasks = self.slabs * len(deltas)
        self.cost = (self.inputs.shape[1] + 10) * layer.weights.size

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t panel = task % self.deltas.shape[0], slab = task // self.deltas.shape[0]
        cdef Py_ssize_t rows = self.inputs.shape[1], panels = self.inputs.shape[0], source, count
        cdef const float* deltas = &self.deltas[panel, 0, 0]
        cdef float[PANEL * PANEL] gradient
        for source in range(panels * slab // self.slabs, panels * (slab + 1) // self.slabs):
            count = min(PANEL, self.width - source * PANEL)
            multiply(columns_of(&self.inputs[source, 0, 0]), count, deltas, rows, gradient)
            self.descend(
                &self.weights[panel, source * PANEL, 0],
                &self.weight_velocity[panel, source * PANEL, 0],
                gradient,
                count * PANEL,
            )
        if slab == 0:
            sum_rows(<const vector*>deltas, rows, <vector*>gradient)
            self.descend(&self.bias[panel, 0, 0], &self.bias_velocity[panel, 0, 0], gradient, PANEL)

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
