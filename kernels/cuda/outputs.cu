// A layer's outputs for the caller: a plain float32 matrix, with neither padding nor margins.
#include "../common/sampling.h"
#include "affine.cuh"

// Row r is row `first_row + r` of clips that lie at `offsets`, each with `margin` rows after its
// own. Those are left out. Without a margin, `offsets` is not read.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
outputs(const Operand* inputs, const Operand* weights, const float* bias, float* matrix, int rows,
        int depth, int pitch, int width, int units, int rectifies, long long first_row,
        const long long* offsets, int clips, int margin) {
    affine_tile({inputs, rows, depth, pitch}, weights, bias, width, blockIdx.x,
                [&](int row, int column, Quad values) {
                    long long place = first_row + row;
                    if (margin) {
                        const int clip = clip_at(offsets, clips, place);
                        if (place >= offsets[clip + 1] - margin) return;
                        place -= (long long)clip * margin;
                    }
                    store_some(matrix + place * units + column,
                               rectifies ? rectify(values) : values, units - column);
                });
}
