// Four neighbours in a row: the unit in which kernels read and write matrices of fp32 or bf16.
#pragma once
#include "ptx.cuh"

using bf16 = unsigned short;

struct alignas(16) Quad {
    float at[4];
};

FASTASC_INLINE Quad load_quad(const float* source) {
    const float4 v = *reinterpret_cast<const float4*>(source);
    return {v.x, v.y, v.z, v.w};
}

FASTASC_INLINE Quad load_quad(const bf16* source) {
    const uint2 pairs = *reinterpret_cast<const uint2*>(source);
    return {__uint_as_float(pairs.x << 16), __uint_as_float(pairs.x & 0xffff0000u),
            __uint_as_float(pairs.y << 16), __uint_as_float(pairs.y & 0xffff0000u)};
}

FASTASC_INLINE void store(float* target, Quad q) {
    *reinterpret_cast<float4*>(target) = {q.at[0], q.at[1], q.at[2], q.at[3]};
}

FASTASC_INLINE void store(bf16* target, Quad q) {
    *reinterpret_cast<uint2*>(target) = {round_pair(q.at[0], q.at[1]),
                                         round_pair(q.at[2], q.at[3])};
}

FASTASC_INLINE void store(float* target, float value) { *target = value; }

FASTASC_INLINE void store(bf16* target, float value) { *target = (bf16)round_pair(value, 0.0f); }

// The first `count` values, if any, into a row that need not be aligned.
FASTASC_INLINE void store_some(float* target, Quad q, int count) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        if (i < count) target[i] = q.at[i];
}
