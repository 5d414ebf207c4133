// Frame stacking and normalising, for one row of a batch. The stacked frames exist only as the
// first layer's input.
#pragma once
#include "../common/sampling.h"
#include "quad.cuh"

// A warp writes the window of frame `position` of all clips end to end, passing each quad through
// finish(column, values), and returns its clip. `mean` and `scale` are repeated for each frame of
// the window and padded with zeros to `width`.
template <class Finish>
FASTASC_INLINE int write_window(const float* frames, const long long* starts,
                                const long long* offsets, int clips, int bands, int context,
                                const float* mean, const float* scale, long long position,
                                Operand* row, int width, Finish finish) {
    const int clip = clip_at(offsets, clips, position), before = context / 2;
    const long long frame = position - offsets[clip], remaining = offsets[clip + 1] - position;
    // A window is a contiguous slice of the frames, of which [low, high) is inside the clip.
    const float* window = frames + (starts[clip] + frame - before) * bands;
    const int low = (int)max(before - frame, 0LL) * bands;
    const int high = (int)min(before + remaining, (long long)context) * bands;

#pragma unroll 4
    for (int column = threadIdx.x % 32 * 4; column < width; column += 128) {
        const Quad means = load_quad(mean + column), scales = load_quad(scale + column);
        Quad values;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int source = column + i;
            while (source < low) source += bands;
            while (source >= high) source -= bands;
            values.at[i] = (window[source] - means.at[i]) * scales.at[i];
        }
        store(row + column, finish(column, values));
    }
    return clip;
}
