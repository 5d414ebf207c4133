// Lets the shared headers compile as C for the CPU and as CUDA for the GPU. NVRTC has no
// stdint.h, so they use `unsigned` for 32 bits and `long long` for 64.
#pragma once

#ifdef __CUDACC__
#define FASTASC_INLINE __device__ __forceinline__
#else
#define FASTASC_INLINE static inline __attribute__((always_inline))
#endif
