// One band of one frame, as a room, a filter and noise leave it. All values are powers.
#pragma once
#include "inline.h"

// A room's reverberation decays exponentially, so it is a running mean of the sound.
FASTASC_INLINE float next_tail(float tail, float power, float decay) {
    return decay * tail + (1.0f - decay) * power;
}

FASTASC_INLINE float degraded(float power, float tail, float wet, float gain, float noise) {
    return gain * ((1.0f - wet) * power + wet * tail) + noise;
}
