// Stands in for the compiler's header: the AVX-512 intrinsics of vector.h, a lane at a time.
#pragma once

typedef float __m512 __attribute__((vector_size(64)));
typedef int __m512i __attribute__((vector_size(64)));

#define _mm512_setr_epi32(...) ((__m512i){__VA_ARGS__})
#define _mm512_set1_epi32(x) ((__m512i){0} + (x))
#define _mm512_add_epi32(a, b) ((a) + (b))

static __m512 _mm512_max_ps(__m512 a, __m512 b) {
    for (int i = 0; i < 16; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

static unsigned _mm512_cmpneq_ps_mask(__m512 a, __m512 b) {
    unsigned bits = 0;
    for (int i = 0; i < 16; i++) bits |= (a[i] != b[i]) << i;
    return bits;
}

static __m512 _mm512_permutex2var_ps(__m512 a, __m512i sources, __m512 b) {
    __m512 out;
    for (int i = 0; i < 16; i++) out[i] = (sources[i] & 16 ? b : a)[sources[i] & 15];
    return out;
}
