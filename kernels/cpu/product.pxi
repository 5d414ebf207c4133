# The one matrix product, which every layer and the resampler use.
#
# Matrices are stored as panels: `matrix[p, row, lane]` is column `p * PANEL + lane`, and the last
# panel is padded with zeros. A panel is two vectors wide and is read front to back, so nothing is
# packed at run time. Each sum takes its terms in order, whatever the tile or the thread.

cdef enum:
    MOST_BLOCK_ROWS = 128  # so that a block of a layer's inputs stays in the L2 cache
    ENOUGH_TASKS = 16


cdef struct Factor:
    # A left factor. Its terms come in runs of PANEL, and the steps are in floats.
    const float* values
    Py_ssize_t row_step, term_step, run_step


cdef inline Factor rows_of(const float* panels, Py_ssize_t rows) noexcept nogil:
    """A matrix that is stored as panels of `rows` rows."""
    return Factor(panels, PANEL, 1, rows * PANEL)


cdef inline Factor columns_of(const float* panel) noexcept nogil:
    """The transpose of one panel."""
    return Factor(panel, 1, PANEL, PANEL * PANEL)


cdef inline void add_terms(
    vector* sums, int rows, Factor left, const vector* right, Py_ssize_t terms
) noexcept nogil:
    cdef Py_ssize_t term
    cdef int row
    cdef vector value
    for term in range(terms):
        for row in range(rows):
            value = splat(left.values[row * left.row_step + term * left.term_step])
            sums[2 * row] += value * right[2 * term]
            sums[2 * row + 1] += value * right[2 * term + 1]


cdef inline void multiply_tile(
    int rows, Factor left, const vector* right, Py_ssize_t terms, vector* out
) noexcept nogil:
    """`rows` is a constant wherever this is inlined, so the sums never leave their registers."""
    cdef vector[2 * TILE_ROWS] sums
    cdef Py_ssize_t _run
    cdef int i
    for i in range(2 * rows):
        sums[i] = splat(0)
    for _run in range(terms // PANEL):
        add_terms(sums, rows, left, right, PANEL)
        left.values += left.run_step
        right += 2 * PANEL
    add_terms(sums, rows, left, right, terms % PANEL)
    for i in range(2 * rows):
        out[i] = sums[i]


cdef inline void multiply(
    Factor left, Py_ssize_t rows, const float* panel, Py_ssize_t terms, float* out
) noexcept nogil:
    """`out = left @ panel`: rows × terms by terms × PANEL.

    Tiles are of nearly equal height, since a short one has too few sums to hide their latency.
    """
    cdef const vector* right = <const vector*>panel
    cdef Py_ssize_t height, tiles = ceil_div(rows, TILE_ROWS)
    while rows:
        height = TILE_ROWS - (rows <= tiles * (TILE_ROWS - 1))
        if rows < height:
            height = 2 if rows > 1 else 1
        if height == TILE_ROWS:
            multiply_tile(TILE_ROWS, left, right, terms, <vector*>out)
        elif height == TILE_ROWS - 1:
            multiply_tile(TILE_ROWS - 1, left, right, terms, <vector*>out)
        elif height == 2:
            multiply_tile(2, left, right, terms, <vector*>out)
        else:
            multiply_tile(1, left, right, terms, <vector*>out)
        left.values += height * left.row_step
        out += height * PANEL
        rows -= height
        tiles = ceil_div(rows, TILE_ROWS)


cdef struct Block:
    Py_ssize_t panel, first, rows


cdef class Product(Pass):
    """A pass in which each task makes a block of rows of one panel of a product."""

    cdef Py_ssize_t panels, rows, terms, blocks

    cdef void divide(self, Py_ssize_t panels, Py_ssize_t rows, Py_ssize_t terms) noexcept:
        self.panels, self.rows, self.terms = panels, rows, terms
        self.blocks = max(
            ceil_div(rows, MOST_BLOCK_ROWS),
            min(ceil_div(ENOUGH_TASKS, panels), rows // (2 * TILE_ROWS)),
        )
        self.tasks = self.blocks * panels
        self.cost = <double>rows * terms * panels * PANEL

    @cython.final
    cdef inline Block block(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t index = task // self.panels, first = self.rows * index // self.blocks
        return Block(task % self.panels, first, self.rows * (index + 1) // self.blocks - first)
