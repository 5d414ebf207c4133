# Log-mel frames to those of the same sound in another room, device and noise. A task is a clip. Its
# powers wait in the output, which stays in the cache, until their level is known.

cdef extern from "degrade.h" nogil:
    float next_tail(float tail, float power, float decay)
    float degraded(float power, float tail, float wet, float gain, float noise)


@cython.final
cdef class Degrade(Pass):
    """Writes a clip of `out` for each of the `clips`."""

    cdef const float[:, ::1] frames, gains, noises, flicker
    cdef const float[::1] wets, decays, widths
    cdef const int64_t[:] starts, lengths, delays, periods, phases, offsets
    cdef float[:, ::1] out
    cdef float floor

    def __init__(self, clips, degradations, out, floor):
        self.frames, self.starts, self.lengths = clips.values, clips.starts, clips.lengths
        self.wets, self.decays = degradations.wets, degradations.decays
        self.gains, self.noises = degradations.gains, degradations.noises
        self.delays, self.phases = degradations.delays, degradations.phases
        self.periods = degradations.periods
        self.flicker, self.widths = degradations.flicker, degradations.widths
        self.out, self.offsets, self.floor = out.values, out.offsets, floor
        self.tasks, self.cost = len(clips), 40.0 * out.values.size
        self.scratch_floats = out.values.shape[1]

    cdef void run(self, Py_ssize_t task, int64_t step, float* tails) noexcept nogil:
        cdef Py_ssize_t t, band, bands = self.out.shape[1], flickers = self.flicker.shape[0]
        cdef Py_ssize_t length = self.offsets[task + 1] - self.offsets[task]
        cdef float* out = &self.out[self.offsets[task], 0]
        cdef const float* gains = &self.gains[task, 0]
        cdef const float* noises = &self.noises[task, 0]
        cdef const float* of_noise
        cdef const float* of_tail
        cdef float wet = self.wets[task], decay = self.decays[task], floor = self.floor
        memset(out, 0, length * bands * sizeof(float))
        cdef float level = self.write_powers(task, out + self.delays[task] * bands, tails)
        for t in range(self.delays[task] + self.periods[task], length):
            memcpy(out + t * bands, out + (t - self.periods[task]) * bands, bands * sizeof(float))
        memset(tails, 0, bands * sizeof(float))
        for t in range(self.phases[task], self.phases[task] + length):
            of_noise = &self.flicker[t % flickers, 0]
            of_tail = &self.flicker[(t + flickers // 2) % flickers, 0]
            for band in range(bands):
                tails[band] = next_tail(tails[band], out[band], decay)
            for band in range(bands):
                out[band] = degraded(
                    out[band],
                    tails[band] * of_tail[band],
                    wet,
                    gains[band],
                    level * noises[band] * of_noise[band] + floor,
                )
            out += bands
        out -= length * bands
        for t in range(length * bands):
            out[t] = logarithm(out[t])

    cdef float write_powers(self, Py_ssize_t clip, float* powers, float* sums) noexcept nogil:
        """Return their level."""
        cdef Py_ssize_t t, band, bands = self.out.shape[1], length = self.lengths[clip]
        cdef const float* frames = &self.frames[self.starts[clip], 0]
        cdef float level = 0
        write_exponentials(frames, length * bands, 1, 0, powers)
        memset(sums, 0, bands * sizeof(float))
        for t in range(length):
            for band in range(bands):
                sums[band] += powers[t * bands + band]
        for band in range(bands):
            level += sums[band] * self.widths[band]
        return level / length
