# Bare products of matrices in panels, written to a plain matrix.


cdef class Multiply(Product):
    """`out = left @ right`."""

    cdef float[:, ::1] out

    def __init__(self, left, right, out, transposed=NEITHER):
        super().__init__(
            left,
            right,
            transposed=transposed,
            rows=len(out),
            terms=right.shape[1],
            panels=len(right),
            sparse=False,
            bf16=False,
        )
        self.out = out

    cdef void finish(
        self, const float* sums, Py_ssize_t panel, Py_ssize_t row, Py_ssize_t rows, int64_t step
    ) noexcept nogil:
        cdef Py_ssize_t i, count = min(PANEL, self.out.shape[1] - panel * PANEL)
        for i in range(rows):
            copy_floats(sums + i * PANEL, count, &self.out[row + i, panel * PANEL])


@cython.final
cdef class Gram(Multiply):
    """The upper triangle of `out = matrix.T @ matrix`. A task is a panel, down to the diagonal."""

    def __init__(self, matrix, out):
        super().__init__(matrix, matrix, out, LEFT)
        self.tasks = self.panels

    cdef void divide(self, int threads) noexcept:
        pass

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t row = 0, stop = min((task + 1) * PANEL, self.rows)
        while row < stop:
            self.multiply_vectors(Block(row, min(self.most_rows, stop - row), task, 1), 0, scratch)
            row += self.most_rows
