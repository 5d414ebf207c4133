// Each frame's log-likelihood under each class's mixture, and the class that it votes for. The
// components' densities are never written.
#include "mixture.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
likelihoods(const float* frames, const long long* starts, const long long* offsets, int clips,
            int dims, const float* means, const float* scales, const float* peaks, int components,
            int classes, long long first_row, int rows, float* output, int* winners) {
    const int row = blockIdx.x * THREADS + threadIdx.x;
    if (row >= rows) return;
    const float* frame = frame_at(frames, starts, offsets, clips, dims, first_row + row);
    float best = 0.0f;
    for (int label = 0; label < classes; label++) {
        LogSum sum;
        for (int k = 0; k < components; k++)
            sum.add(density(frame, means, scales, peaks, dims, label * components + k));
        output[row * classes + label] = sum.value();
        if (label == 0 || sum.value() > best) {
            best = sum.value();
            winners[row] = label;
        }
    }
}
