// The update rule: undamped momentum SGD with weight decay, as in Caffe.
#pragma once
#include "inline.h"

// The caller adds the result to the weight.
FASTASC_INLINE float next_velocity(float velocity, float weight, float gradient, float rate,
                                   float momentum, float weight_decay) {
    return momentum * velocity - rate * (gradient + weight_decay * weight);
}
