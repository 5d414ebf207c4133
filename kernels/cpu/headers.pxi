# The C headers as Cython sees them, and what every kernel uses.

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
    float sum_of_lanes(vector x)
    vector magnitude(vector x)
    vector larger(vector a, vector b)
    vector smaller(vector a, vector b)
    vector choose_lanes(int first, int stop, vector a, vector b)
    vector as_exponent(vector x)
    unsigned nonzero_lanes(vector x)
    void transpose_round(vector a, vector b, int round, vector* out)

cdef extern from "processor.h" nogil:
    enum:
        FLUSH_SUBNORMALS
    int64_t load_acquire(int64_t* counter)
    void add_release(int64_t* counter, int64_t amount)
    bint replace_if(int64_t* counter, int64_t expected, int64_t value)
    void settle(const void* pointer)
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

cdef extern from "augment.h" nogil:
    unsigned partner_key(unsigned seed, unsigned epoch)
    float partner_share(unsigned seed, unsigned step, unsigned row, float mixup)
    float jitter_draw(unsigned seed, unsigned step, unsigned row)

cdef extern from "update.h" nogil:
    float next_velocity(
        float velocity, float weight, float gradient, float rate, float momentum, float weight_decay
    )

cdef enum:
    CACHE_LINE = 64
    FLOATS_PER_LINE = 16


cdef inline Py_ssize_t ceil_div(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size


cdef struct Share:
    Py_ssize_t first, count


cdef inline Share share_of(Py_ssize_t total, Py_ssize_t index, Py_ssize_t shares) noexcept nogil:
    """One of some nearly equal parts of `range(total)`."""
    cdef Py_ssize_t first = total * index // shares
    return Share(first, total * (index + 1) // shares - first)
