// How sound stands out from its background. `fastasc/backend/multiscale.py` lays out the channels.
// Include after whatever declares sqrtf and fabsf.
#pragma once
#include "inline.h"

// The offsets count groups of bands: channel k of group g lies at k × groups + g.
enum {
    GROUP = 8,
    RIPPLE_MARGIN = 4,

    BY_BAND = 0,
    BY_PAIR = BY_BAND + GROUP,
    BY_FOUR = BY_PAIR + GROUP / 2,
    BY_GROUP = BY_FOUR + GROUP / 4,
    SPECTRUM,
    BACKGROUND = SPECTRUM + GROUP / 2,
    FLUX,
    RIPPLE,
    GLIDE = RIPPLE + 3,
    CONTRASTS = GLIDE + 2
};

// Steady noise stays about 0.8 nats above its own minima. The root keeps loud sound in bounds.
FASTASC_INLINE float excess(float level, float background) {
    const float above = level - background - 0.8f;
    return sqrtf((above > 0.0f ? above : 0.0f) + 0.25f);
}

// One group's channels. `now` and `before` are the excess in this cell and in the last, with the
// edge bands repeated RIPPLE_MARGIN times. Like `cell`, `flux` and `background`, they start at the
// group's first band. `floor` is the mean of the whole background.
FASTASC_INLINE void write_contrasts(const float* now, const float* before, const float* cell,
                                    const float* flux, const float* background, float floor,
                                    int group, int groups, float* out) {
    float sums[4] = {0.0f, 0.0f, 0.0f, 0.0f}, ripples[3] = {0.0f, 0.0f, 0.0f};
    for (int i = 0; i < GROUP; i++) {
        out[group * GROUP + i] = now[i];
        sums[0] += now[i];
        sums[1] += background[i];
        sums[2] += flux[i];
        // The slope across the bands times the change in time has the sign of a glide.
        sums[3] += (now[i + 1] - now[i - 1] + before[i + 1] - before[i - 1]) * (now[i] - before[i]);
        for (int r = 0; r < 3; r++)
            ripples[r] += fabsf(now[i - (1 << r)] - 2.0f * now[i] + now[i + (1 << r)]);
    }
    for (int i = 0; i < GROUP; i += 2) {
        const int pair = (group * GROUP + i) / 2;
        out[BY_PAIR * groups + pair] = (now[i] + now[i + 1]) / 2.0f;
        out[SPECTRUM * groups + pair] = (cell[i] + cell[i + 1]) / 2.0f - floor;
    }
    for (int i = 0; i < GROUP; i += 4)
        out[BY_FOUR * groups + (group * GROUP + i) / 4] =
            (now[i] + now[i + 1] + now[i + 2] + now[i + 3]) / 4.0f;
    out += group;
    out[BY_GROUP * groups] = sums[0] / GROUP;
    out[BACKGROUND * groups] = sums[1] / GROUP - floor;
    out[FLUX * groups] = sums[2] / GROUP;
    for (int r = 0; r < 3; r++) out[(RIPPLE + r) * groups] = ripples[r] / GROUP;
    out[GLIDE * groups] = (sums[3] > 0.0f ? sums[3] : 0.0f) / GROUP;
    out[(GLIDE + 1) * groups] = (sums[3] < 0.0f ? -sums[3] : 0.0f) / GROUP;
}
