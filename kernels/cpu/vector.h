// All that depends on the instruction set: a vector's width and operations, and a tile's height.
#pragma once
#include "inline.h"

#if defined(__AVX512F__)
enum { LANES = 16, TILE_ROWS = 8 };
#elif defined(__AVX2__)
enum { LANES = 8, TILE_ROWS = 6 };
#else
enum { LANES = 4, TILE_ROWS = 6 };
#endif
enum { PANEL = 2 * LANES };

// It may lie wherever a float may.
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__SSE__)
#include <xmmintrin.h>
#endif

FASTASC_INLINE vector splat(float x) { return x - (vector){0}; }

typedef int lane_bits __attribute__((vector_size(4 * LANES)));

FASTASC_INLINE vector magnitude(vector x) { return (vector)((lane_bits)x & 0x7fffffff); }

// `b` if either is a NaN.
FASTASC_INLINE vector larger(vector a, vector b) {
#if defined(__AVX512F__)
    return _mm512_max_ps(a, b);
#elif defined(__AVX2__)
    return _mm256_max_ps(a, b);
#else
    for (int i = 0; i < LANES; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
#endif
}

FASTASC_INLINE vector smaller(vector a, vector b) {
    for (int i = 0; i < LANES; i++) a[i] = a[i] < b[i] ? a[i] : b[i];
    return a;
}

// `a` in the lanes from `first` to `stop`, and `b` in the others.
FASTASC_INLINE vector choose_lanes(int first, int stop, vector a, vector b) {
    static const union {
        int numbers[16];
        lane_bits lanes;
    } in_order = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
    const lane_bits chosen = (in_order.lanes >= first) & (in_order.lanes < stop);
    return (vector)(((lane_bits)a & chosen) | ((lane_bits)b & ~chosen));
}

// In a few steps, where adding lane after lane would wait for each.
FASTASC_INLINE float sum_of_lanes(vector x) {
    typedef float quad __attribute__((vector_size(16)));
    union {
        vector whole;
        quad quads[LANES / 4];
    } parts = {x};
    quad sum = parts.quads[0];
    for (int i = 1; i < LANES / 4; i++) sum += parts.quads[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

// The floats whose exponent fields are the lowest bits of x.
FASTASC_INLINE vector as_exponent(vector x) {
    typedef unsigned words __attribute__((vector_size(4 * LANES)));
    return (vector)((words)x << 23);
}

// Bit i says whether x[i] is anything but zero.
FASTASC_INLINE unsigned nonzero_lanes(vector x) {
#if defined(__AVX512F__)
    return _mm512_cmpneq_ps_mask(x, splat(0));
#elif defined(__AVX2__)
    return _mm256_movemask_ps((__m256)(x != 0));
#elif defined(__SSE__)
    return _mm_movemask_ps((__m128)(x != 0));
#else
    const lane_bits bits = (x != 0) & (lane_bits){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// One round of a transposition: a[0], b[0], a[1], b[1], ... to two vectors. AVX2 is slow to move
// floats between a vector's halves, so it swaps halves in the first round and then stays in them.
FASTASC_INLINE void transpose_round(vector a, vector b, int round, vector* out) {
#if defined(__AVX512F__)
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    out[0] = _mm512_permutex2var_ps(a, low, b);
    out[1] = _mm512_permutex2var_ps(a, _mm512_add_epi32(low, _mm512_set1_epi32(8)), b);
#elif defined(__AVX2__)
    out[0] = round ? _mm256_unpacklo_ps(a, b) : _mm256_permute2f128_ps(a, b, 0x20);
    out[1] = round ? _mm256_unpackhi_ps(a, b) : _mm256_permute2f128_ps(a, b, 0x31);
#else
    out[0] = (vector){a[0], b[0], a[1], b[1]};
    out[1] = (vector){a[2], b[2], a[3], b[3]};
#endif
}
