// A float32 matrix as an operand of the products: rounded, and padded with zeros to `width`. If it
// is a network's inputs, their dropout comes first.
#include "dropout.cuh"

extern "C" __global__ void narrow(const float* source, int rows, int columns, Operand* target,
                                  int width, float dropout, unsigned seed, unsigned step) {
    const int index = (blockIdx.x * THREADS + threadIdx.x) * 4;
    const int row = index / width, column = index % width;
    if (row >= rows) return;
    const int element = row * columns + column;
    Quad values = {};
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (column + i < columns) values.at[i] = source[element + i];
    store(target + index, drop(values, dropout, dropout_key(seed, step, 0), element));
}
