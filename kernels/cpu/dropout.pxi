# Inverted dropout, whose masks are a hash that any thread can work out for any element.


cdef struct Dropout:
    unsigned seed, layer, threshold
    float gain


cdef Dropout dropout_on(unsigned layer, float rate, unsigned seed):
    """Dropout on the inputs of `layer`."""
    return Dropout(seed, layer, dropout_threshold(rate), <float>1 / (<float>1 - rate))


cdef inline float dropout_factor(Dropout dropout, unsigned key, unsigned element) noexcept nogil:
    return dropout.gain if survives_dropout(key, element, dropout.threshold) else <float>0


cdef inline void drop(
    float* values, int count, Dropout dropout, unsigned key, unsigned first
) noexcept nogil:
    """`values` are the elements from `first` on."""
    cdef int i
    for i in range(count):
        values[i] *= dropout_factor(dropout, key, first + i)
