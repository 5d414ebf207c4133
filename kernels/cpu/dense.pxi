# The dense matrix product, which the layers and the resampler share.
#
# Matrices are stored as panels: `matrix[p, row, lane]` is column `p * PANEL + lane`, and the last
# panel is padded with zeros. A panel is two vectors wide and is read front to back. Each sum takes
# its terms in order, whatever the tile or the thread.


cdef struct Factor:
    # A left factor. Its terms come in runs of PANEL, and the steps are in floats.
    const float* values
    Py_ssize_t row_step, term_step, run_step

cdef struct Sums:
    # Where a panel of a product goes. The addend has the same step, and NULL stands for zeros.
    float* values
    const float* addend
    Py_ssize_t row_step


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


cdef inline int multiply_tile(
    Factor left, int rows, const vector* right, Py_ssize_t terms, Sums out
) noexcept nogil:
    """Returns `rows`: a constant wherever this is inlined, so the sums stay in registers."""
    cdef vector[2 * TILE_ROWS] sums
    cdef Py_ssize_t _run
    cdef int i
    for i in range(2 * rows):
        sums[i] = splat(0)
    if out.addend:
        for i in range(2 * rows):
            sums[i] = (<const vector*>(out.addend + i // 2 * out.row_step))[i % 2]
    for _run in range(terms // PANEL):
        add_terms(sums, rows, left, right, PANEL)
        left.values += left.run_step
        right += 2 * PANEL
    add_terms(sums, rows, left, right, terms % PANEL)
    for i in range(2 * rows):
        (<vector*>(out.values + i // 2 * out.row_step))[i % 2] = sums[i]
    return rows


cdef inline void multiply_dense(
    Factor left, Py_ssize_t rows, const float* panel, Py_ssize_t terms, Sums out
) noexcept nogil:
    """`out = addend + left @ panel`: rows × terms by terms × PANEL.

    Tiles are of nearly equal height, since a short one has too few sums to hide their latency.
    """
    cdef const vector* right = <const vector*>panel
    cdef Py_ssize_t tiles, height
    while rows:
        tiles = ceil_div(rows, TILE_ROWS)
        if rows > tiles * (TILE_ROWS - 1):
            height = multiply_tile(left, TILE_ROWS, right, terms, out)
        elif rows > tiles * (TILE_ROWS - 2):
            height = multiply_tile(left, TILE_ROWS - 1, right, terms, out)
        elif rows >= 4:
            height = multiply_tile(left, 4, right, terms, out)
        elif rows == 3:
            height = multiply_tile(left, 3, right, terms, out)
        elif rows == 2:
            height = multiply_tile(left, 2, right, terms, out)
        else:
            height = multiply_tile(left, 1, right, terms, out)
        left.values += height * left.row_step
        out.values += height * out.row_step
        if out.addend:
            out.addend += height * out.row_step
        rows -= height


cdef inline void add_dense(
    Factor left, Py_ssize_t rows, const float* panel, Py_ssize_t terms, float* out
) noexcept nogil:
    """`out += left @ panel`."""
    multiply_dense(left, rows, panel, terms, Sums(out, out, PANEL))


cdef void multiply_panels(
    const float* left, Py_ssize_t height, Py_ssize_t rows, const float* panel, Py_ssize_t terms,
    Sums out,
) noexcept nogil:
    """The usual case, compiled once: some `rows` of a left factor in panels of that `height`."""
    multiply_dense(rows_of(left, height), rows, panel, terms, out)
