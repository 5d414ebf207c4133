// The network's input in inference: consecutive frames' windows, a warp a row.
#include "window.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
stack(const float* frames, const long long* starts, const long long* offsets, int clips, int bands,
      int context, const float* mean, const float* scale, Operand* inputs, int rows, int width,
      long long first_row) {
    const int row = blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    if (row < rows)
        write_window(frames, starts, offsets, clips, bands, context, mean, scale, first_row + row,
                     inputs + row * width, width, [](int, Quad values) { return values; });
}
