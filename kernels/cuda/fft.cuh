// A block's FFT of FRAMES frames of POINTS complex values: Stockham's, in which the passes go to
// and fro between two buffers and need no reordering. Any size works; factors of two are fastest.
// roots[k] is exp(-2πi k / N_FFT), where N_FFT is a multiple of POINTS.
#pragma once
#include "../common/inline.h"

FASTASC_INLINE float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
FASTASC_INLINE float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
FASTASC_INLINE float2 operator*(float2 a, float2 b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

// A gap after every 16 points spreads a pass's strided writes over the banks.
FASTASC_INLINE int place(int frame, unsigned point) { return frame * PITCH + point + point / 16; }

FASTASC_INLINE constexpr int next_radix(int rest) {
    if (rest % 2 == 0) return rest % 8 == 0 ? 8 : rest % 4 == 0 ? 4 : 2;
    for (int factor = 3; factor * factor <= rest; factor += 2)
        if (rest % factor == 0) return factor;
    return rest;
}

// The DFT of 2, 4 or 8 values in registers.
template <int RADIX>
FASTASC_INLINE void butterfly(float2 (&v)[RADIX]) {
    if constexpr (RADIX > 1) {
        float2 even[RADIX / 2], odd[RADIX / 2];
#pragma unroll
        for (int k = 0; k < RADIX / 2; k++) even[k] = v[2 * k], odd[k] = v[2 * k + 1];
        butterfly(even);
        butterfly(odd);
#pragma unroll
        for (int k = 0; k < RADIX / 2; k++) {
            const int eighths = k * 8 / RADIX;
            float2 turned = odd[k];
            if (eighths & 1) turned = turned * float2{0.70710678f, -0.70710678f};
            if (eighths & 2) turned = {turned.y, -turned.x};
            v[k] = even[k] + turned;
            v[k + RADIX / 2] = even[k] - turned;
        }
    }
}

// Merges RADIX transforms of DONE points each. read(frame, point) gives the input.
template <int DONE, int RADIX, class Read>
FASTASC_INLINE void merge(Read read, float2* target, const float2* roots) {
    constexpr unsigned GROUPS = POINTS / RADIX, ROOT_STEP = N_FFT / (DONE * RADIX);
    if constexpr (RADIX % 2 == 0) {
        for (unsigned item = threadIdx.x; item < FRAMES * GROUPS; item += THREADS) {
            const unsigned frame = item / GROUPS, group = item % GROUPS, k = group % DONE;
            float2 v[RADIX], twiddles[RADIX];
#pragma unroll
            for (int r = 0; r < RADIX; r++) {
                v[r] = read(frame, group + r * GROUPS);
                if (DONE == 1 || r == 0) continue;
                twiddles[r] = r == 1 ? roots[k * ROOT_STEP] : twiddles[r / 2] * twiddles[r - r / 2];
                v[r] = v[r] * twiddles[r];
            }
            butterfly(v);
#pragma unroll
            for (int r = 0; r < RADIX; r++)
                target[place(frame, (group - k) * RADIX + k + r * DONE)] = v[r];
        }
    } else {
        for (unsigned item = threadIdx.x; item < FRAMES * POINTS; item += THREADS) {
            const unsigned frame = item / POINTS, point = item % POINTS;
            const unsigned group = point / (DONE * RADIX) * DONE + point % DONE;
            const unsigned turn = point % (DONE * RADIX) * ROOT_STEP;
            float2 sum = read(frame, group);
            for (unsigned r = 1, root = turn; r < RADIX; r++, root = (root + turn) % N_FFT)
                sum = sum + read(frame, group + r * GROUPS) * roots[root];
            target[place(frame, point)] = sum;
        }
    }
}

// Returns whichever buffer holds the result.
template <int DONE = 1, class Read>
FASTASC_INLINE float2* fft(Read read, float2* target, float2* spare, const float2* roots) {
    constexpr int RADIX = next_radix(POINTS / DONE);
    merge<DONE, RADIX>(read, target, roots);
    __syncthreads();
    if constexpr (DONE * RADIX == POINTS)
        return target;
    else
        return fft<DONE * RADIX>([=](int frame, int point) { return target[place(frame, point)]; },
                                 spare, target, roots);
}
