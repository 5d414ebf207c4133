// From frames to clips: the average confidence (Xu's Eq. 3) and the share of votes.
//
// The rows are `first_row` onward of all clips end to end, each followed by `margin` rows that do
// not count. A block takes 32 classes of one clip. A clip that spans launches keeps its sums in the
// output, until the last one divides.

constexpr int WARPS = THREADS / 32;

extern "C" __global__ void __launch_bounds__(THREADS)
pool(const float* probabilities, const int* winners, int rows, int width, int classes,
     long long first_row, const long long* offsets, int margin, int first_clip, float* confidence,
     float* votes) {
    __shared__ float2 partial[WARPS][32];
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, strips = (classes + 31) / 32;
    const int clip = first_clip + blockIdx.x / strips, c = blockIdx.x % strips * 32 + lane;
    const long long start = offsets[clip] - first_row;
    const long long stop = offsets[clip + 1] - margin - first_row;
    if (stop <= 0) return;
    const int last = (int)min(stop, (long long)rows);

    float2 sums = {0.0f, 0.0f};
    if (c < classes) {
#pragma unroll 8
        for (int row = (int)max(start, 0LL) + warp; row < last; row += WARPS) {
            sums.x += probabilities[row * width + c];
            sums.y += winners[row] == c;
        }
    }
    partial[warp][lane] = sums;
    __syncthreads();
    if (warp > 0 || c >= classes) return;

    const long long index = (long long)clip * classes + c;
    sums = start < 0 ? float2{confidence[index], votes[index]} : float2{0.0f, 0.0f};
    for (int other = 0; other < WARPS; other++) {
        sums.x += partial[other][lane].x;
        sums.y += partial[other][lane].y;
    }
    const float frames = stop <= rows ? (float)(stop - start) : 1.0f;
    confidence[index] = sums.x / frames;
    votes[index] = sums.y / frames;
}
