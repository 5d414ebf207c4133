// The last layer in inference: each frame's probabilities, by softmax or with SIGMOID by the
// sigmoid, and the class that it votes for.
#include "affine.cuh"
#include "softmax.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
classify(const Operand* inputs, const Operand* weights, const float* bias, float* probabilities,
         int rows, int depth, int pitch, int width, int classes, int* winners) {
    write_logits({inputs, rows, depth, pitch}, weights, bias, probabilities, width);

    const int row = blockIdx.x * TILE_ROWS + threadIdx.x / ROW_LANES;
    if (row >= rows) classes = 0;
    float* values = probabilities + row * width;
    const Softmax p = softmax(values, classes);
    int winner = classes;
    for (int c = threadIdx.x % ROW_LANES; c < classes; c += ROW_LANES) {
        if (values[c] == p.peak) winner = min(winner, c);
        values[c] = SIGMOID ? sigmoid(values[c]) : expf(values[c] - p.peak) / p.total;
    }
    winner = over_row(winner, [](int a, int b) { return min(a, b); });
    if (row < rows && threadIdx.x % ROW_LANES == 0) winners[row] = winner;
}
