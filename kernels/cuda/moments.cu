// Each clip's sums of its rows and of their squares, in float64. A block takes 32 columns of one
// clip, and its warps take the rows in turn, so the order of a sum depends on that clip alone.

constexpr int WARPS = THREADS / 32;

extern "C" __global__ void __launch_bounds__(THREADS)
moments(const float* rows, const long long* starts, const long long* lengths, int width,
        double* output) {
    __shared__ double partial[2][WARPS][32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, strips = (width + 31) / 32;
    const int clip = blockIdx.x / strips, column = blockIdx.x % strips * 32 + lane;
    double sum = 0.0, squares = 0.0;
    for (long long row = warp; row < lengths[clip] && column < width; row += WARPS) {
        const double value = rows[(starts[clip] + row) * width + column];
        sum += value;
        squares += value * value;
    }
    partial[0][warp][lane] = sum;
    partial[1][warp][lane] = squares;
    __syncthreads();
    if (warp >= 2 || column >= width) return;

    double total = 0.0;
    for (int other = 0; other < WARPS; other++) total += partial[warp][other][lane];
    output[(2LL * clip + warp) * width + column] = total;
}
