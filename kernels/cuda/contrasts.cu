// How each cell stands out from its background, a thread a group of bands. The excess of the bands
// around the group is computed again, and never stored.
#include "../common/contrast.h"
#include "../common/sampling.h"

// A cell holds its levels and then its fluxes. The clips lie end to end at `offsets`.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
contrasts(const float* cells, const float* backgrounds, const long long* offsets, int clips,
          int bands, float* output) {
    const int groups = bands / GROUP;
    const long long index = (long long)blockIdx.x * THREADS + threadIdx.x, row = index / groups;
    if (row >= offsets[clips]) return;
    const int group = (int)(index % groups), first = group * GROUP;
    const int back = row > offsets[clip_at(offsets, clips, row)] ? bands : 0;
    const float *cell = cells + 2 * row * bands, *background = backgrounds + row * bands;

    float now[GROUP + 2 * RIPPLE_MARGIN], before[GROUP + 2 * RIPPLE_MARGIN], floor = 0.0f;
#pragma unroll
    for (int i = 0; i < GROUP + 2 * RIPPLE_MARGIN; i++) {
        const int band = min(max(first + i - RIPPLE_MARGIN, 0), bands - 1);
        now[i] = excess(cell[band], background[band]);
        before[i] = excess(cell[band - 2 * back], background[band - back]);
    }
    for (int band = 0; band < bands; band++) floor += background[band];
    write_contrasts(now + RIPPLE_MARGIN, before + RIPPLE_MARGIN, cell + first, cell + bands + first,
                    background + first, floor / bands, group, groups,
                    output + row * CONTRASTS * groups);
}
