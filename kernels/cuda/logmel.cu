// Samples to log-mel frames, for clips of unequal length: framing, window, FFT, power, mel filters
// and logarithm in one pass. The spectrum never leaves the block.
//
// A real frame of even size is transformed as half as many complex POINTS. The two buffers of
// FRAMES × PITCH points are in shared memory, or in `scratch` if they do not FIT.
#include "../common/sampling.h"
#include "fft.cuh"
#include "ptx.cuh"

constexpr int BINS = N_FFT / 2 + 1, BAND_LANES = 8;
constexpr bool PAIRED = POINTS < N_FFT;

// A frame's samples, of which [low, high) are inside its clip.
struct Frame {
    const float* samples;
    int low, high;
};

FASTASC_INLINE float norm(float2 z) { return z.x * z.x + z.y * z.y; }

FASTASC_INLINE void write_power(const float2* spectrum, const float2* roots, float* power) {
    constexpr unsigned ITEMS = PAIRED ? POINTS / 2 + 1 : BINS;
    for (unsigned item = threadIdx.x; item < FRAMES * ITEMS; item += THREADS) {
        const unsigned frame = item / ITEMS, bin = item % ITEMS;
        const float2 z = spectrum[place(frame, bin)];
        if (PAIRED) {
            // Z[k] and Z[POINTS - k] give the even and the odd samples' spectra, and so two bins.
            const float2 mirror = spectrum[place(frame, bin ? POINTS - bin : 0)];
            const float2 even = {z.x + mirror.x, z.y - mirror.y};
            const float2 odd = float2{z.y + mirror.y, mirror.x - z.x} * roots[bin];
            power[frame * BINS + bin] = 0.25f * norm(even + odd);
            power[frame * BINS + POINTS - bin] = 0.25f * norm(even - odd);
        } else {
            power[frame * BINS + bin] = norm(z);
        }
    }
}

// BAND_LANES lanes share a band, so that they read neighbouring weights and bins.
FASTASC_INLINE void write_bands(const float* power, const float* filters, const int* spans,
                                int bands, float floor, float* output, int frames) {
    static_assert(FRAMES <= BAND_LANES);
    const int lane = threadIdx.x % BAND_LANES;
    for (int first = threadIdx.x / 32 * (32 / BAND_LANES); first < bands;
         first += THREADS / BAND_LANES) {
        const int band = first + threadIdx.x % 32 / BAND_LANES;
        float sums[FRAMES] = {}, own = 0.0f;
        if (band < bands)
            for (int bin = spans[2 * band] + lane; bin < spans[2 * band + 1]; bin += BAND_LANES) {
                const float weight = filters[band * BINS + bin];
#pragma unroll
                for (int f = 0; f < FRAMES; f++) sums[f] += weight * power[f * BINS + bin];
            }
#pragma unroll
        for (int f = 0; f < FRAMES; f++) {
#pragma unroll
            for (int distance = BAND_LANES / 2; distance > 0; distance /= 2)
                sums[f] += __shfl_xor_sync(0xffffffffu, sums[f], distance);
            if (f == lane) own = sums[f];
        }
        if (band < bands && lane < frames) output[lane * bands + band] = logf(own + floor);
    }
}

// A warp takes a frame.
FASTASC_INLINE void raise_faint_bands(float* output, int bands, int frames, float depth) {
    static_assert(FRAMES <= THREADS / 32);
    if (threadIdx.x / 32 >= frames) return;
    float* values = output + threadIdx.x / 32 * bands;
    float loudest = -3.4e38f;
    for (int band = threadIdx.x % 32; band < bands; band += 32)
        loudest = fmaxf(loudest, values[band]);
    for (int distance = 16; distance > 0; distance /= 2)
        loudest = fmaxf(loudest, __shfl_xor_sync(0xffffffffu, loudest, distance));
    for (int band = threadIdx.x % 32; band < bands; band += 32)
        if (values[band] < loudest - depth) values[band] = loudest - depth;
}

extern "C" __global__ void __launch_bounds__(THREADS)
logmel(const float* samples, const long long* starts, const long long* lengths,
       const long long* output_offsets, int clips, const float* window, int hop,
       const float2* roots, const float* filters, const int* spans, int bands, float floor,
       float depth, float2* scratch, float* output) {
    __shared__ Frame frames[FRAMES];
    float2* ping = FIT ? shared_memory<float2>() : scratch + blockIdx.x * (2LL * FRAMES * PITCH);
    float2* pong = ping + FRAMES * PITCH;
    const long long total = output_offsets[clips];

    for (long long first = (long long)blockIdx.x * FRAMES; first < total;
         first += (long long)gridDim.x * FRAMES) {
        if (threadIdx.x < FRAMES) {
            const long long frame = min(first + threadIdx.x, total - 1);
            const int clip = clip_at(output_offsets, clips, frame);
            const long long start = (frame - output_offsets[clip]) * hop - N_FFT / 2;
            frames[threadIdx.x] = {samples + starts[clip] + start, (int)max(-start, 0LL),
                                   (int)min(lengths[clip] - start, (long long)N_FFT)};
        }
        __syncthreads();

        const auto windowed = [&](int f, int point) {
            const Frame frame = frames[f];
            const auto sample = [&](int i) {
                return i >= frame.low && i < frame.high ? frame.samples[i] : 0.0f;
            };
            if (!PAIRED) return float2{sample(point) * window[point], 0.0f};
            const float2 weights = reinterpret_cast<const float2*>(window)[point];
            return float2{sample(2 * point) * weights.x, sample(2 * point + 1) * weights.y};
        };
        const float2* spectrum = fft(windowed, ping, pong, roots);
        float* power = reinterpret_cast<float*>(spectrum == ping ? pong : ping);
        write_power(spectrum, roots, power);
        __syncthreads();
        const int count = (int)min(total - first, (long long)FRAMES);
        write_bands(power, filters, spans, bands, floor, output + first * bands, count);
        __syncthreads();
        raise_faint_bands(output + first * bands, bands, count, depth);
    }
}
