# A matrix product that skips the zeros of its left factor. After ReLU and dropout, about two thirds
# of a hidden layer's activations and gradients are zero.
#
# The factor stays as it is stored: a row's nonzero terms are the set bits of one word. Since rows
# differ, a tile is one row by several panels, and every multiply-add loads from the L1 cache.
# Skipping a zero changes no finite sum, so the result is the dense product's to the last bit.

from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    SPAN = 64  # terms at a time: the bits of a word
    GROUP = 4  # panels at a time: enough sums to hide their latency


cdef struct Panels:
    float* values
    Py_ssize_t step  # in floats, from one panel to the next


cdef inline void mark_rows(
    Factor left, Py_ssize_t rows, Py_ssize_t terms, uint64_t* marks
) noexcept nogil:
    """Mark the nonzero terms of `rows_of` a matrix."""
    cdef const vector* values
    cdef Py_ssize_t row, run
    cdef uint64_t bits
    memset(marks, 0, rows * sizeof(uint64_t))
    for run in range(ceil_div(terms, PANEL)):
        values = <const vector*>(left.values + run * left.run_step)
        for row in range(rows):
            bits = nonzero_lanes(values[2 * row]) | nonzero_lanes(values[2 * row + 1]) << LANES
            marks[row] |= bits << run * PANEL


cdef inline void mark_columns(Factor left, Py_ssize_t terms, uint64_t* marks) noexcept nogil:
    """Mark the nonzero terms of `columns_of` a panel, in half-words that fit a vector's lanes."""
    cdef uint32_t[2][PANEL] halves
    cdef uint32_t[PANEL] bits
    cdef int half, term, lane
    for half in range(2):
        memset(bits, 0, sizeof(bits))
        for term in range(min(terms, 32 * half + 32) - 1, 32 * half - 1, -1):
            for lane in range(PANEL):
                bits[lane] = 2 * bits[lane] + (left.values[term * PANEL + lane] != 0)
        memcpy(halves[half], bits, sizeof(bits))
    for lane in range(PANEL):
        marks[lane] = <uint64_t>halves[1][lane] << 32 | halves[0][lane]


cdef inline void add_sparse(
    Factor left, const uint64_t* marks, Py_ssize_t rows, Panels right, Panels out
) noexcept nogil:
    """`out += left @ right` over the marked terms, for GROUP panels."""
    cdef vector[2 * GROUP] sums
    cdef vector value
    cdef Py_ssize_t row, i
    cdef size_t term, jump = left.run_step - PANEL * left.term_step
    cdef uint64_t remaining
    for row in range(rows):
        for i in range(2 * GROUP):
            sums[i] = vector_at(out, row, i)[0]
        remaining = marks[row]
        while remaining:
            term = lowest_bit(remaining)
            remaining &= remaining - 1
            value = splat(left.values[term * left.term_step + term // PANEL * jump])
            for i in range(2 * GROUP):
                sums[i] += value * vector_at(right, term, i)[0]
        for i in range(2 * GROUP):
            vector_at(out, row, i)[0] = sums[i]
        left.values += left.row_step


cdef inline vector* vector_at(Panels panels, size_t row, size_t index) noexcept nogil:
    return <vector*>(panels.values + index // 2 * panels.step) + 2 * row + index % 2
