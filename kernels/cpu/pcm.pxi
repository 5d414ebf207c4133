# Interleaved samples to mono: unpacking, scaling, mixing and the energies that betray a bad file.
# The channels are floats only a few thousand samples at a time, in the L1 cache.

from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EINTR, errno
from libc.stdint cimport int16_t, int32_t, uint8_t
from posix.unistd cimport pread

cdef extern from "pcm.h" nogil:
    void unpack_24_bits(const uint8_t* data, long count, float* out)
    long mix_stereo(
        const uint8_t* data, int width, long count, float* out, double* apart, double* mixed
    )
    void average_pairs(const float* samples, long count, float* out)

cdef enum:
    SAMPLES_AT_A_TIME = 2048

cdef enum Encoding:
    UNSIGNED_8, SIGNED_16, SIGNED_24, SIGNED_32, FLOAT_32, FLOAT_64

cdef dict ENCODINGS = {
    "u8": (UNSIGNED_8, 1), "s16": (SIGNED_16, 2), "s24": (SIGNED_24, 3), "s32": (SIGNED_32, 4),
    "f32": (FLOAT_32, 4), "f64": (FLOAT_64, 8),
}


cdef struct Mix:
    Encoding kind
    int channels, used, skipped, frame_bytes
    double apart, mixed  # the mean energy of the channels that were used, and that of their mix


def mix_down(const uint8_t[::1] data, str encoding, int channels, channel, float[::1] out):
    """Fill `out` with the mean of the channels, or with one of them, counted from 1.

    Returns the mean energy of the channels that were read, and the energy of their mix.
    """
    cdef Mix mix = new_mix(encoding, channels, channel)
    if data.shape[0] < out.shape[0] * mix.frame_bytes:
        raise ValueError("The samples do not fit their layout.")
    if out.shape[0]:
        with nogil:
            add_frames(&mix, &data[0], out.shape[0], &out[0])
    return mix.apart, mix.mixed


def read_and_mix_down(
    int descriptor, int64_t offset, uint8_t[::1] buffer, str encoding, int channels, channel,
    float[::1] out,
):
    """`mix_down` of a file's bytes from `offset` on, which pass through `buffer`.

    Returns the number of frames, which is less than `out` holds only at the file's end, and then
    the energies.
    """
    cdef Mix mix = new_mix(encoding, channels, channel)
    cdef Py_ssize_t done = 0, size, most = buffer.shape[0] // mix.frame_bytes
    with nogil:
        while size := min(most, out.shape[0] - done) * mix.frame_bytes:
            size = pread(descriptor, &buffer[0], size, offset + done * mix.frame_bytes)
            if size >= mix.frame_bytes:
                add_frames(&mix, &buffer[0], size // mix.frame_bytes, &out[done])
                done += size // mix.frame_bytes
            elif size >= 0 or errno != EINTR:
                break
    if size < 0:
        PyErr_SetFromErrno(OSError)
    return done, mix.apart, mix.mixed


cdef Mix new_mix(str encoding, int channels, channel):
    kind, sample_bytes = ENCODINGS[encoding]
    cdef int used = 1 if channel else channels, skipped = channel - 1 if channel else 0
    if not 0 <= skipped < channels <= SAMPLES_AT_A_TIME:
        raise ValueError("The samples do not fit their layout.")
    return Mix(kind, channels, used, skipped, channels * sample_bytes, 0, 0)


cdef void add_frames(Mix* mix, const uint8_t* data, Py_ssize_t frames, float* out) noexcept nogil:
    cdef Py_ssize_t count, done
    while count := min(SAMPLES_AT_A_TIME // mix.channels, frames):
        done = 0
        if mix.used == 2 and mix.kind == SIGNED_16:
            done = mix_stereo(data, 2, count, out, &mix.apart, &mix.mixed)
        elif mix.used == 2 and mix.kind == SIGNED_24:
            done = mix_stereo(data, 3, count, out, &mix.apart, &mix.mixed)
        if done < count:
            add_any_frames(mix, data + done * mix.frame_bytes, count - done, out + done)
        data, out, frames = data + count * mix.frame_bytes, out + count, frames - count


cdef void add_any_frames(
    Mix* mix, const uint8_t* data, Py_ssize_t count, float* out
) noexcept nogil:
    cdef char[SAMPLES_AT_A_TIME * 4 + CACHE_LINE] memory
    cdef float* samples = <float*>(memory + -<size_t>memory % CACHE_LINE)
    cdef int channels = mix.channels, used = mix.used
    unpack(data, mix.kind, count * channels, samples if channels > 1 else out)
    if used == 2:
        average_pairs(samples, count, out)
    elif channels > 1:
        average(samples + mix.skipped, count, channels, used, out)
    cdef float energy = energy_of(out, count)
    mix.mixed += energy
    mix.apart += energy_of(samples, count * channels) / used if used > 1 else energy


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
