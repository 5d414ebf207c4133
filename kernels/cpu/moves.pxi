# Transposing, copying, and cutting clips into blocks.


cdef inline void transpose(vector* square) noexcept nogil:
    """Transpose LANES vectors in place. Each round rotates an element's index by one bit."""
    cdef vector[LANES] mixed
    cdef int i, round
    for round in range(2 + (LANES > 4) + (LANES > 8)):
        for i in range(LANES // 2):
            transpose_round(square[i], square[i + LANES // 2], round, &mixed[2 * i])
        for i in range(LANES):
            square[i] = mixed[i]


cdef inline void transpose_panel_square(const vector* source, vector* out) noexcept nogil:
    """PANEL rows of a panel are two by two squares of vectors."""
    cdef vector[LANES] square
    cdef int down, across, i
    for down in range(2):
        for across in range(2):
            for i in range(LANES):
                square[i] = source[2 * (down * LANES + i) + across]
            transpose(square)
            for i in range(LANES):
                out[2 * (across * LANES + i) + down] = square[i]


cdef inline void copy_floats(const float* source, Py_ssize_t count, float* out) noexcept nogil:
    """A panel's row is the usual case, and takes two moves in place of a call."""
    if count == PANEL:
        (<vector*>out)[0], (<vector*>out)[1] = (<vector*>source)[0], (<vector*>source)[1]
    else:
        memcpy(out, source, count * sizeof(float))


cdef inline const float* view_padded(
    const float* clip, Py_ssize_t length, Py_ssize_t first, Py_ssize_t count, float* out
) noexcept nogil:
    """`clip[first:first + count]`: in place, or else copied to `out`, with zeros past its ends."""
    if 0 <= first <= length - count:
        return clip + first
    cdef Py_ssize_t before = min(max(-first, 0), count)
    cdef Py_ssize_t inside = max(min(length - first, count) - before, 0)
    memset(out, 0, before * sizeof(float))
    memcpy(out + before, clip + first + before, inside * sizeof(float))
    memset(out + before + inside, 0, (count - before - inside) * sizeof(float))
    return out


cdef int64_t[::1] block_offsets(clips, Py_ssize_t size):
    """The clips' `offsets`, if each is cut into blocks of at most `size` and those are counted."""
    cdef int64_t[::1] offsets = clips.offsets.copy()
    cdef int64_t clip, length, start = 0
    for clip in range(1, offsets.shape[0]):
        length, start = offsets[clip] - start, offsets[clip]
        offsets[clip] = offsets[clip - 1] + ceil_div(length, size)
    return offsets
