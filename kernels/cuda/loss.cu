// The last layer in training: the logits of all heads, their loss and its gradient.
#include "../common/augment.h"
#include "affine.cuh"
#include "objective.cuh"

// A row has a clip and a partner, which are -1 where the last batch of an epoch has none left.
// Each row adds to its own loss, so the sum needs no atomics.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
loss(const Operand* inputs, const Operand* weights, const float* bias, float* logits, int rows,
     int depth, int pitch, int width, int heads, const int* head_offsets,
     const float* head_weights, const Target* targets, const int* row_clips,
     const unsigned* first_step, int slot, float mixup, unsigned seed, Operand* deltas,
     double* losses) {
    const int row = blockIdx.x * TILE_ROWS + threadIdx.x / ROW_LANES;
    const bool exists = row < rows;
    const int clip = exists ? row_clips[2 * row] : -1;
    const int partner = exists ? row_clips[2 * row + 1] : -1;
    const float share = partner_share(seed, *first_step + slot, row, mixup);
    const double earlier_loss = exists ? losses[row] : 0.0;
    write_logits({inputs, rows, depth, pitch}, weights, bias, logits, width);

    const float own_loss = row_loss({heads, head_offsets, head_weights, targets}, logits, deltas,
                                    row, rows, width, clip, partner, share);
    if (exists && threadIdx.x % ROW_LANES == 0) losses[row] = earlier_loss + own_loss;
}
