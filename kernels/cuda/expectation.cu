// The E-step of one Gaussian mixture. A block takes THREADS frames at a time: a thread finds one
// frame's responsibilities, which stay in shared memory, and then adds up some of the moments.
#include "mixture.cuh"

// A block adds to its own part: for each component the offsets, their squares, and the count.
extern "C" __global__ void __launch_bounds__(THREADS)
expectation(const float* frames, const long long* starts, const long long* offsets, int clips,
            int dims, const float* means, const float* scales, const float* peaks, float* parts) {
    __shared__ float shares[COMPONENTS][THREADS + 1];
    __shared__ const float* rows[THREADS];
    const long long total = offsets[clips];
    float* part = parts + (long long)blockIdx.x * COMPONENTS * (2 * dims + 1);

    for (long long first = blockIdx.x * THREADS; first < total; first += gridDim.x * THREADS) {
        const int count = (int)min(total - first, (long long)THREADS), own = threadIdx.x;
        if (own < count) {
            rows[own] = frame_at(frames, starts, offsets, clips, dims, first + own);
            LogSum sum;
            for (int k = 0; k < COMPONENTS; k++)
                sum.add(shares[k][own] = density(rows[own], means, scales, peaks, dims, k));
            for (int k = 0; k < COMPONENTS; k++)
                shares[k][own] = expf(shares[k][own] - sum.peak) / sum.total;
        }
        __syncthreads();

        for (int i = own; i < COMPONENTS * dims; i += THREADS) {
            const int k = i / dims, dim = i % dims;
            float weight = 0.0f, first_moment = 0.0f, second_moment = 0.0f;
            for (int row = 0; row < count; row++) {
                const float share = shares[k][row], offset = rows[row][dim] - means[i];
                weight += share;
                first_moment += share * offset;
                second_moment += share * offset * offset;
            }
            float* sums = part + k * (2 * dims + 1);
            sums[dim] += first_moment;
            sums[dims + dim] += second_moment;
            if (dim == 0) sums[2 * dims] += weight;
        }
        __syncthreads();
    }
}
