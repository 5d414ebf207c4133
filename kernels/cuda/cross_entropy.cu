// Each row's loss and the gradient of their mean, from the caller's logits.
#include "objective.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
cross_entropy(const float* logits, int rows, int width, int heads, const int* head_offsets,
              const float* head_weights, const Target* targets, float* deltas, float* losses) {
    const int row = blockIdx.x * TILE_ROWS + threadIdx.x / ROW_LANES, clip = row < rows ? row : -1;
    const float loss = row_loss({heads, head_offsets, head_weights, targets}, logits, deltas, row,
                                rows, width, clip, clip, 0.0f);
    if (row < rows && threadIdx.x % ROW_LANES == 0) losses[row] = loss;
}
