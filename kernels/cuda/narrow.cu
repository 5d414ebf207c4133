// A float32 matrix as an operand of the products: rounded, and padded with zeros to `width`.
#include "quad.cuh"

extern "C" __global__ void narrow(const float* source, int rows, int columns, Operand* target,
                                  int width) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    const int row = index / width, column = index % width;
    if (row < rows) store(target + index, column < columns ? source[row * columns + column] : 0.0f);
}
