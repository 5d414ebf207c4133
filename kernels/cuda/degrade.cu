// Log-mel frames to those of the same sound in another room, device and noise, a block a clip. A
// thread follows one band through time. No power is written to memory.
#include "../common/degrade.h"

extern "C" __global__ void __launch_bounds__(THREADS)
degrade(const float* frames, const long long* starts, const long long* lengths,
        const long long* offsets, const long long* delays, const long long* periods,
        const long long* phases, const float* wets, const float* decays, const float* gains,
        const float* noises, const float* flicker, int flickers, const float* widths, float floor,
        float* output) {
    __shared__ float shares[BANDS];
    const long long clip = blockIdx.x, length = lengths[clip];
    const float* source = frames + starts[clip] * BANDS;
    for (int band = threadIdx.x; band < BANDS; band += THREADS) {
        float sum = 0.0f;
        for (long long t = 0; t < length; t++) sum += expf(source[t * BANDS + band]);
        shares[band] = sum * widths[band];
    }
    __syncthreads();

    float level = 0.0f;
    for (int band = 0; band < BANDS; band++) level += shares[band];
    level /= length;
    for (int band = threadIdx.x; band < BANDS; band += THREADS) {
        const float gain = gains[clip * BANDS + band], noise = level * noises[clip * BANDS + band];
        float tail = 0.0f;
        for (long long t = 0; t < offsets[clip + 1] - offsets[clip]; t++) {
            const long long own = (t - delays[clip]) % periods[clip], phase = phases[clip] + t;
            const bool sounds = t >= delays[clip] && own < length;
            const float power = sounds ? expf(source[own * BANDS + band]) : 0.0f;
            const float of_noise = flicker[phase % flickers * BANDS + band];
            const float of_tail = flicker[(phase + flickers / 2) % flickers * BANDS + band];
            tail = next_tail(tail, power, decays[clip]);
            output[(offsets[clip] + t) * BANDS + band] =
                logf(degraded(power, tail * of_tail, wets[clip], gain, noise * of_noise + floor));
        }
    }
}
