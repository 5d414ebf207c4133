// What Cython cannot say: atomics, hints to the processor, and questions about it.
#pragma once

#define load_acquire(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#define add_release(counter, amount) __atomic_fetch_add(counter, amount, __ATOMIC_RELEASE)
#define replace_if(counter, expected, value) __sync_bool_compare_and_swap(counter, expected, value)
#define lowest_bit(bits) ((unsigned)__builtin_ctzll(bits))
// Keeps an address in one register. As a base plus an index, it slows each multiply-add that loads.
#define settle(pointer) __asm__("" : "+r"(pointer))
#define prefetch(address) __builtin_prefetch(address)

#ifdef __x86_64__
#include <xmmintrin.h>
#define has(feature) __builtin_cpu_supports(feature)
#define has_avx2() (has("avx2") && has("fma") && has("bmi") && has("bmi2"))
#define has_avx512() (has_avx2() && has("avx512f"))
#define relax() _mm_pause()
// Subnormal numbers cost x86 a hundred cycles each, and a dead unit's momentum decays into them.
enum { FLUSH_SUBNORMALS = 0x8040 };
#define float_mode() _mm_getcsr()
#define set_float_mode(mode) _mm_setcsr(mode)
#else
#define has_avx2() 0
#define has_avx512() 0
#define relax() ((void)0)
enum { FLUSH_SUBNORMALS = 0 };
#define float_mode() 0u
#define set_float_mode(mode) ((void)(mode))
#endif
