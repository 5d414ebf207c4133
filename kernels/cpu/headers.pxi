# The C headers as Cython sees them, and the helpers that every kernel uses.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

cdef extern from "vector.h" nogil:
    enum:
        LANES
        PANEL
        TILE_ROWS
    # Declared as a float so that Cython allows arithmetic, which C then does in every lane.
    ctypedef float vector
    vector splat(float x)
    unsigned nonzero_lanes(vector x)
    void interleave(vector a, vector b, vector* out)

cdef extern from "processor.h" nogil:
    enum:
        FLUSH_SUBNORMALS
    int64_t load_acquire(int64_t* counter)
    void add_release(int64_t* counter, int64_t amount)
    bint replace_if(int64_t* counter, int64_t expected, int64_t value)
    void prefetch(const void* address)
    size_t lowest_bit(uint64_t bits)
    void relax()
    bint has_avx2()
    bint has_avx512()
    unsigned float_mode()
    void set_float_mode(unsigned mode)

cdef extern from "random.h" nogil:
    unsigned dropout_key(unsigned seed, unsigned step, unsigned layer)
    unsigned shuffle_key(unsigned seed, unsigned epoch)
    unsigned dropout_threshold(float rate)
    bint survives_dropout(unsigned key, unsigned element, unsigned threshold)

cdef extern from "sampling.h" nogil:
    long long shuffled(long long position, long long count, unsigned key)
    int clip_at(const long long* offsets, int clips, long long position)

cdef extern from "update.h" nogil:
    float next_velocity(
        float velocity, float weight, float gradient, float rate, float momentum, float weight_decay
    )

cdef enum:
    CACHE_LINE = 64
    FLOATS_PER_LINE = 16


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef inline void transpose(vector* square) noexcept nogil:
    """Transpose LANES vectors in place. Each round rotates an element's index by one bit."""
    cdef vector[LANES] mixed
    cdef int i, _round
    for _round in range(2 + (LANES > 4) + (LANES > 8)):
        for i in range(LANES // 2):
            interleave(square[i], square[i + LANES // 2], &mixed[2 * i])
        for i in range(LANES):
            square[i] = mixed[i]


cdef inline void copy_floats(const float* source, Py_ssize_t count, float* out) noexcept nogil:
    """A panel's row is the usual case, and takes two moves in place of a call."""
    if count == PANEL:
        (<vector*>out)[0], (<vector*>out)[1] = (<vector*>source)[0], (<vector*>source)[1]
    else:
        memcpy(out, source, count * sizeof(float))


cdef inline void copy_padded(
    const float* clip, Py_ssize_t length, Py_ssize_t first, Py_ssize_t count, float* out
) noexcept nogil:
    """`out[:count] = clip[first:first + count]`, where the clip is zero outside its length."""
    cdef Py_ssize_t before = min(max(-first, 0), count)
    cdef Py_ssize_t inside = max(min(length - first, count) - before, 0)
    memset(out, 0, before * sizeof(float))
    memcpy(out + before, clip + first + before, inside * sizeof(float))
    memset(out + before + inside, 0, (count - before - inside) * sizeof(float))


cdef struct Dropout:
    unsigned seed, layer, threshold
    float gain


cdef Dropout dropout_on(unsigned layer, float rate, unsigned seed):
    """Inverted dropout on the inputs of `layer`."""
    return Dropout(seed, layer, dropout_threshold(rate), <float>1 / (<float>1 - rate))


cdef inline float dropout_factor(Dropout dropout, unsigned key, unsigned element) noexcept nogil:
    return dropout.gain if survives_dropout(key, element, dropout.threshold) else <float>0
