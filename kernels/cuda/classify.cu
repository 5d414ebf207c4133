// The last layer in inference: each frame's probabilities, by softmax or with SIGMOID by the
// sigmoid, and the class that it votes for.
#include "affine.cuh"
#include "softmax.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
classify(const Operand* inputs, const Operand* weights, const float* bias, float* probabilities,
         int rows, int depth, int pitch, int width, int classes, int* winners) {
    write_logits({inputs, rows, depth, pitch}, weights, bias, probabilities, width);

    const int row = blockIdx.x * TILE_ROWS + threadIdx.x / ROW_LANES;
    float* values = probabilities + row * width;
    classify_row<SIGMOID>(values, values, row < rows ? classes : 0, winners + row);
}
