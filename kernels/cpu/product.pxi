# How a layer's product is cut into tasks, and which kernel takes each piece.

cdef enum:
    MOST_BLOCK_ROWS = 256
    ROWS_WORTH_A_BLOCK = 16  # what fetching the right factor once more costs, in rows


cdef struct Block:
    Py_ssize_t first_row, rows, first_panel, panels


cdef class Product(Pass):
    """A pass in which each task makes a block of a product, SPAN terms at a time.

    If the left factor is `sparse`, a block is GROUP panels wide, and otherwise one. Its rows start
    at a multiple of `grain`, and number at most `most_rows`.
    """

    cdef Py_ssize_t rows, terms, panels, group, groups, grain, most_rows, row_blocks

    def __init__(self, *, rows, terms, panels, sparse, grain=1, most_rows=MOST_BLOCK_ROWS):
        self.rows, self.terms, self.panels = rows, terms, panels
        self.grain, self.most_rows = grain, most_rows
        self.group = GROUP if sparse else 1
        self.groups = ceil_div(panels, self.group)
        self.cost = (rows + ROWS_WORTH_A_BLOCK) * terms * panels * PANEL

    cdef void divide(self, int threads) noexcept:
        """Cut the rows into as many blocks as lets the busiest thread finish first."""
        cdef Py_ssize_t blocks, time, best = PY_SSIZE_T_MAX
        cdef Py_ssize_t grains = ceil_div(self.rows, self.grain)
        cdef Py_ssize_t fewest = ceil_div(self.rows, self.most_rows)
        for blocks in range(fewest, min(fewest + threads, grains + 1)):
            time = self.grain * ceil_div(grains, blocks) + ROWS_WORTH_A_BLOCK
            time *= ceil_div(blocks * self.groups, threads)
            if time < best:
                best, self.row_blocks, self.tasks = time, blocks, blocks * self.groups

    @cython.final
    cdef Block block(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t index = task // self.groups, grains = ceil_div(self.rows, self.grain)
        cdef Py_ssize_t first = grains * index // self.row_blocks * self.grain
        cdef Py_ssize_t stop = min(grains * (index + 1) // self.row_blocks * self.grain, self.rows)
        cdef Py_ssize_t panel = task % self.groups * self.group
        return Block(first, stop - first, panel, min(self.group, self.panels - panel))


cdef inline Panels panels_at(const float* values, Py_ssize_t rows) noexcept nogil:
    return Panels(<float*>values, rows * PANEL)


cdef inline void clear(Panels out, Block block) noexcept nogil:
    cdef Py_ssize_t panel
    for panel in range(block.panels):
        memset(out.values + panel * out.step, 0, block.rows * PANEL * sizeof(float))


cdef inline void add_span(
    Factor left, Py_ssize_t rows, Py_ssize_t terms, Panels right, Py_ssize_t panels, Panels out
) noexcept nogil:
    """`out += left @ right`, for at most SPAN terms. A whole GROUP of panels skips zeros."""
    cdef uint64_t[MOST_BLOCK_ROWS] marks
    cdef Py_ssize_t i
    if panels < GROUP:
        for i in range(panels):
            add_dense(left, rows, right.values + i * right.step, terms, out.values + i * out.step)
        return
    if left.term_step == 1:  # known once this is inlined
        mark_rows(left, rows, terms, marks)
    else:
        mark_columns(left, terms, marks)
    add_sparse(left, marks, rows, right, out)
