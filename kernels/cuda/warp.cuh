// The sum of a value over a warp, which all its lanes must call and all get.
#pragma once
#include "../common/inline.h"

FASTASC_INLINE float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(0xffffffffu, value, distance);
    return value;
}
