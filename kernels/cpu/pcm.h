// Unpacks 24-bit samples and mixes stereo, with shuffles that compilers do not find.
#pragma once
#include <stdint.h>

#include "vector.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "WAV's byte order must be the CPU's");

// Each sample becomes the top three bytes of a word, and then a float from -1 to 1.
FASTASC_INLINE void unpack_24_bits(const uint8_t* bytes, long count, float* out) {
    long i = 0;
#ifdef __AVX2__
    const __m256i order = _mm256_setr_epi8(
        -1, 0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11,
        -1, 4, 5, 6, -1, 7, 8, 9, -1, 10, 11, 12, -1, 13, 14, 15);
    for (; i + 8 <= count; i += 8) {
        const uint8_t* eight = bytes + 3 * i;
        const __m256i halves = _mm256_loadu2_m128i((const void*)(eight + 8), (const void*)eight);
        const __m256 words = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(halves, order));
        _mm256_storeu_ps(out + i, words * 0x1p-31f);
    }
#endif
    for (; i < count; i++) {
        const uint8_t* one = bytes + 3 * i;
        out[i] = (int32_t)(one[0] << 8 | one[1] << 16 | (uint32_t)one[2] << 24) * 0x1p-31f;
    }
}

FASTASC_INLINE void average_pairs(const float* samples, long count, float* out) {
    long i = 0;
#if defined(__AVX2__) && !defined(__AVX512F__)
    for (; i + 8 <= count; i += 8) {
        const __m256 low = _mm256_loadu_ps(samples + 2 * i);
        const __m256 high = _mm256_loadu_ps(samples + 2 * i + 8);
        const __m256 sums = _mm256_shuffle_ps(low, high, 0x88) + _mm256_shuffle_ps(low, high, 0xdd);
        _mm256_storeu_ps(out + i, (__m256)_mm256_permute4x64_pd((__m256d)sums, 0xd8) * 0.5f);
    }
#endif
    for (; i < count; i++) out[i] = (samples[2 * i] + samples[2 * i + 1]) * 0.5f;
}
