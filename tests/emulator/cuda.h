// As much of CUDA C++ as the kernels use, and a twin of each function in ptx.cuh. The layouts of
// fragments follow NVIDIA's PTX manual.
#pragma once
#define FASTASC_PTX
#include "scheduler.h"

#define __CUDACC__
#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static

struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

extern "C" float expf(float), logf(float), log1pf(float), sqrtf(float), fabsf(float);
extern "C" float fmaxf(float, float), fminf(float, float);
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

template <class T>
T as(const void* bytes) {
    T value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int distance) {
    return as<T>(show_to_warp(&value, sizeof value) + (threadIdx.x % 32 ^ distance));
}

template <class T>
T* shared_memory() { return static_cast<T*>(dynamic_shared_memory); }

template <int PENDING>
void await_copies() { await_copy_groups(PENDING); }

// Lane l receives row l / 4, columns 2 (l % 4) and the next, of each matrix or its transpose.
template <bool TRANSPOSE>
void load_matrices(unsigned (&fragment)[4], const unsigned short* row) {
    struct Row { unsigned short at[8]; };
    if ((unsigned long)row % 16) __builtin_trap();
    const Shown* rows = show_to_warp(row, sizeof(Row));
    const int y = threadIdx.x % 32 / 4, x = threadIdx.x % 4 * 2;
    for (int matrix = 0; matrix < 4; matrix++) {
        const auto element = [&](int y, int x) -> unsigned {
            return as<Row>(rows + 8 * matrix + (TRANSPOSE ? x : y)).at[TRANSPOSE ? y : x];
        };
        fragment[matrix] = element(y, x) | element(y, x + 1) << 16;
    }
}

inline void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    struct Fragments { unsigned a[4], b[2]; };
    const Fragments own = {{a[0], a[1], a[2], a[3]}, {b0, b1}};
    const Shown* lanes = show_to_warp(&own, sizeof own);
    for (int n = 0; n < 4; n++) {
        const int row = threadIdx.x % 32 / 4 + n / 2 * 8, column = threadIdx.x % 4 * 2 + n % 2;
        for (int k = 0; k < 16; k += 2) {
            const unsigned left =
                as<Fragments>(lanes + row % 8 * 4 + k % 8 / 2).a[row / 8 + k / 8 * 2];
            const unsigned right = as<Fragments>(lanes + column * 4 + k % 8 / 2).b[k / 8];
            sums[n] += __uint_as_float(left << 16) * __uint_as_float(right << 16);
            sums[n] += __uint_as_float(left & 0xffff0000u) * __uint_as_float(right & 0xffff0000u);
        }
    }
}

inline unsigned round_pair(float first, float second) {
    const auto nearest_even = [](float value) {
        const unsigned bits = __builtin_bit_cast(unsigned, value);
        return value != value ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
    };
    return nearest_even(first) | nearest_even(second) << 16;
}

// Calls a kernel as the driver does, with a pointer to each argument.
template <class... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
    const struct Call {
        Call(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
    } in_order{kernel, as<Parameters>(*values++)...};
}

template <class... Parameters>
const unsigned* sizes_of(void (*)(Parameters...)) {
    static const unsigned sizes[] = {sizeof(Parameters)..., 0};
    return sizes;
}
