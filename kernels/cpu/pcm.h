// Unpacks 24-bit samples and mixes stereo, with shuffles that compilers do not find.
#pragma once
#include <stdint.h>

#include "vector.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "WAV's byte order must be the CPU's");

#ifdef __AVX2__
// Four 24-bit samples from each place, each as the top three bytes of a word. It reads the four
// bytes after `low`'s, and the four before `high`'s.
FASTASC_INLINE __m256 load_24_bits(const uint8_t* low, const uint8_t* high) {
    const __m256i order = _mm256_setr_epi8(
        -1, 0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11,
        -1, 4, 5, 6, -1, 7, 8, 9, -1, 10, 11, 12, -1, 13, 14, 15);
    const __m256i halves = _mm256_loadu2_m128i((const void*)(high - 4), (const void*)low);
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(halves, order));
}
#endif

FASTASC_INLINE void unpack_24_bits(const uint8_t* bytes, long count, float* out) {
    long i = 0;
#ifdef __AVX2__
    for (; i + 8 <= count; i += 8) {
        _mm256_storeu_ps(out + i, load_24_bits(bytes + 3 * i, bytes + 3 * i + 12) * 0x1p-31f);
    }
#endif
    for (; i < count; i++) {
        const uint8_t* one = bytes + 3 * i;
        out[i] = (int32_t)(one[0] << 8 | one[1] << 16 | (uint32_t)one[2] << 24) * 0x1p-31f;
    }
}

// The commonest files, stereo of 2 or 3 bytes a sample, in one pass. Adds to the energies of a
// channel and of the mix, and returns how many of the frames it took.
FASTASC_INLINE long mix_stereo(
    const uint8_t* bytes, int width, long count, float* out, double* apart, double* mixed
) {
    long i = 0;
#ifdef __AVX2__
    __m256 lefts = {0}, rights = {0}, means = {0};
    for (; i + 8 <= count; i += 8, bytes += 16 * width) {
        __m256 left, right;
        if (width == 2) {
            const __m256i pairs = _mm256_loadu_si256((const void*)bytes);
            left = _mm256_cvtepi32_ps(_mm256_slli_epi32(pairs, 16));
            right = _mm256_cvtepi32_ps(pairs & _mm256_set1_epi32(0xffff0000));
        } else {
            const __m256 low = load_24_bits(bytes, bytes + 24);
            const __m256 high = load_24_bits(bytes + 12, bytes + 36);
            left = _mm256_shuffle_ps(low, high, 0x88), right = _mm256_shuffle_ps(low, high, 0xdd);
        }
        const __m256 mean = (left + right) * 0x1p-32f;
        _mm256_storeu_ps(out + i, mean);
        lefts += left * left, rights += right * right, means += mean * mean;
    }
    for (int lane = 0; lane < 8; lane++) {
        *apart += (lefts[lane] + rights[lane]) * 0x1p-63, *mixed += means[lane];
    }
#endif
    return i;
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
