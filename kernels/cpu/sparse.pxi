# A matrix product that skips the zeros of its left factor. After ReLU and dropout, about two thirds
# of a hidden layer's activations and gradients are zero.
#
# A row's nonzero terms are the set bits of one word. Since rows differ, a tile is one row by a
# group of panels, and every multiply-add loads from the L1 cache. Skipping a zero changes no
# finite sum, so the result is the dense product's to the last bit.

from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    SPAN = 64  # terms at a time: the bits of a word
    LEAST_GROUP = 4  # panels: enough sums to hide their latency
    MOST_GROUP = 6 - 2 * (LANES > 8)  # so that its span fits the L1 cache


cdef struct Panels:
    float* values
    Py_ssize_t step  # in floats, from one panel to the next


cdef inline vector* vector_at(Panels panels, size_t row, size_t index) noexcept nogil:
    return <vector*>(panels.values + index // 2 * panels.step) + 2 * row + index % 2


cdef inline void mark_rows(
    Factor left, Py_ssize_t rows, Py_ssize_t terms, uint64_t* marks, vector* joined
) noexcept nogil:
    """Mark the nonzero terms of `rows_of` a matrix, and join each row's runs in SPAN floats."""
    cdef vector values
    cdef Py_ssize_t row, i
    cdef uint64_t bits
    for row in range(rows):
        bits = 0
        for i in range(SPAN // LANES):
            if i // 2 * PANEL < terms:
                values = vector_at(Panels(<float*>left.values, left.run_step), row, i)[0]
                joined[row * SPAN // LANES + i] = values
                bits |= <uint64_t>nonzero_lanes(values) << i * LANES
        marks[row] = bits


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


cdef inline void add_marked(
    Factor left, const uint64_t* marks, Py_ssize_t rows, Panels right, int panels, Panels out
) noexcept nogil:
    """`panels` is a constant wherever this is inlined, so the sums stay in registers."""
    cdef vector[2 * 6] sums
    cdef vector value
    cdef const vector* weights
    cdef Py_ssize_t row, i
    cdef size_t term
    cdef uint64_t remaining
    for row in range(rows):
        for i in range(2 * panels):
            sums[i] = vector_at(out, row, i)[0]
        remaining = marks[row]
        while remaining:
            term = lowest_bit(remaining)
            remaining &= remaining - 1
            value = splat(left.values[term * left.term_step])
            weights = vector_at(right, term, 0)
            for i in range(panels):
                settle(weights)
                sums[2 * i] += value * weights[0]
                sums[2 * i + 1] += value * weights[1]
                weights = <const vector*>(<const float*>weights + right.step)
        for i in range(2 * panels):
            vector_at(out, row, i)[0] = sums[i]
        left.values += left.row_step


cdef inline void add_sparse(
    Factor left, const uint64_t* marks, Py_ssize_t rows, Panels right, int panels, Panels out
) noexcept nogil:
    """`out += left @ right` over the marked terms of one run, for up to MOST_GROUP panels."""
    if panels == 1:
        add_marked(left, marks, rows, right, 1, out)
    elif panels == 2:
        add_marked(left, marks, rows, right, 2, out)
    elif panels == 3:
        add_marked(left, marks, rows, right, 3, out)
    elif panels == 4:
        add_marked(left, marks, rows, right, 4, out)
    elif panels == 5:
        add_marked(left, marks, rows, right, 5, out)
    else:
        add_marked(left, marks, rows, right, 6, out)
