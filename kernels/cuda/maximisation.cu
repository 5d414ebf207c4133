// The M-step of one Gaussian mixture, a block a component. It writes what the next E-step reads,
// and clears that step's `count` parts, so iterations follow each other without the host.
#include "warp.cuh"

// `weights` are the components' counts of frames: a common factor changes no responsibility.
extern "C" __global__ void __launch_bounds__(THREADS)
maximisation(float* parts, int count, int dims, double least_count, const double* least_variance,
             double* sums, float* weights, float* means, float* variances, float* scales,
             float* peaks) {
    const int k = blockIdx.x, width = 2 * dims + 1;
    const long long pitch = (long long)gridDim.x * width;
    parts += k * width, sums += k * width;
    for (int i = threadIdx.x; i < width; i += THREADS) {
        double sum = 0.0;
#pragma unroll 16
        for (int part = 0; part < count; part++) sum += parts[part * pitch + i];
        for (int part = 0; part < count; part++) parts[part * pitch + i] = 0.0f;
        sums[i] = sum;
    }
    __syncthreads();
    if (threadIdx.x >= 32) return;

    const double weight = max(sums[2 * dims], least_count);
    double spread = 0.0;
    for (int dim = threadIdx.x; dim < dims; dim += 32) {
        const int i = k * dims + dim;
        const double shift = sums[dim] / weight;
        means[i] += shift;
        variances[i] = max(sums[dims + dim] / weight - shift * shift, least_variance[dim]);
        scales[i] = sqrtf(0.5f / variances[i]);
        spread += 0.5f * logf(6.28318531f * variances[i]);
    }
    spread = warp_sum(spread);
    if (threadIdx.x == 0) weights[k] = weight, peaks[k] = logf(weight) - spread;
}
