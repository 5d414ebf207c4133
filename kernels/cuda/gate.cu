// Marks the frames of digital silence, a thread a frame. Sound mostly shows in the first band read.

extern "C" __global__ void __launch_bounds__(THREADS)
gate(const float* frames, long long count, int bands, int first_band, float low, float high,
     int* silent) {
    const long long frame = (long long)blockIdx.x * THREADS + threadIdx.x;
    if (frame >= count) return;
    const float* values = frames + frame * bands;
    int band = first_band;
    while (band < bands && values[band] >= low && values[band] <= high) band++;
    silent[frame] = band == bands;
}
