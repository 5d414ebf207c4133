# Interleaved samples to mono: unpacking, scaling, mixing and the energies that betray a bad file.
# The channels are floats only a few thousand samples at a time, in the L1 cache.

from libc.stdint cimport int16_t, int32_t, uint8_t

cdef extern from "pcm.h" nogil:
    void unpack_24_bits(const uint8_t* data, long count, float* out)
    void average_pairs(const float* samples, long count, float* out)

cdef enum:
    SAMPLES_AT_A_TIME = 2048

cdef enum Encoding:
    UNSIGNED_8, SIGNED_16, SIGNED_24, SIGNED_32, FLOAT_32, FLOAT_64

cdef dict ENCODINGS = {
    "u8": UNSIGNED_8, "s16": SIGNED_16, "s24": SIGNED_24, "s32": SIGNED_32,
    "f32": FLOAT_32, "f64": FLOAT_64,
}


def mix_down(const uint8_t[::1] data, str encoding, int channels, channel, float[::1] out):
    """Fill `out` with the mean of the channels, or with one of them, counted from 1.

    Returns the mean energy of the channels that were read, and the energy of their mix.
    """
    cdef Encoding kind = ENCODINGS[encoding]
    cdef Py_ssize_t frame_bytes = channels * int(encoding[1:]) // 8, frames = out.shape[0]
    cdef int used = 1 if channel else channels, skipped = channel - 1 if channel else 0
    if not 0 <= skipped < channels <= SAMPLES_AT_A_TIME or data.shape[0] < frames * frame_bytes:
        raise ValueError("The samples do not fit their layout.")

    cdef char[SAMPLES_AT_A_TIME * 4 + CACHE_LINE] memory
    cdef float* samples = <float*>(memory + -<size_t>memory % CACHE_LINE)
    cdef Py_ssize_t first = 0, count
    cdef double apart = 0, mixed = 0
    with nogil:
        while count := min(SAMPLES_AT_A_TIME // channels, frames - first):
            unpack(&data[first * frame_bytes], kind, count * channels, samples)
            if channels == 1:
                memcpy(&out[first], samples, count * sizeof(float))
            elif channels == used == 2:
                average_pairs(samples, count, &out[first])
            else:
                average(samples + skipped, count, channels, used, &out[first])
            mixed += energy_of(&out[first], count)
            if used > 1:
                apart += energy_of(samples, count * channels) / used
            first += count
    return apart if used > 1 else mixed, mixed


cdef inline void unpack(
    const uint8_t* data, Encoding kind, Py_ssize_t count, float* out
) noexcept nogil:
    """Integers are scaled as libsndfile scales them: the most negative becomes -1."""
    cdef Py_ssize_t i
    if kind == UNSIGNED_8:
        for i in range(count):
            out[i] = (data[i] - 128) * <float>(1.0 / 0x80)
    elif kind == SIGNED_16:
        for i in range(count):
            out[i] = (<const int16_t*>data)[i] * <float>(1.0 / 0x8000)
    elif kind == SIGNED_24:
        unpack_24_bits(data, count, out)
    elif kind == SIGNED_32:
        for i in range(count):
            out[i] = (<const int32_t*>data)[i] * <float>(1.0 / 0x8000_0000U)
    elif kind == FLOAT_32:
        memcpy(out, data, count * sizeof(float))
    else:
        for i in range(count):
            out[i] = <float>(<const double*>data)[i]


cdef inline void average(
    const float* samples, Py_ssize_t frames, int channels, int used, float* out
) noexcept nogil:
    cdef float total, share = 1.0 / used
    cdef Py_ssize_t frame, channel
    for frame in range(frames):
        total = samples[frame * channels]
        for channel in range(1, used):
            total += samples[frame * channels + channel]
        out[frame] = total * share


cdef inline float energy_of(const float* samples, Py_ssize_t count) noexcept nogil:
    cdef const vector* vectors = <const vector*>samples
    cdef vector[8] sums  # several, to hide the latency of a multiply-add
    cdef Py_ssize_t group, i
    cdef float total = 0
    for i in range(8):
        sums[i] = splat(0)
    for group in range(count // (8 * LANES)):
        for i in range(8):
            sums[i] += vectors[8 * group + i] * vectors[8 * group + i]
    for i in range(1, 8):
        sums[0] += sums[i]
    for i in range(LANES):
        total += (<float*>sums)[i]
    for i in range(count - count % (8 * LANES), count):
        total += samples[i] * samples[i]
    return total
