// Intel's AMX, which multiplies tiles of bfloat16 and sums in fp32. A tile is LANES vectors.
//
// These are instructions and not intrinsics, so that the AVX-512 build needs no flag that would
// bar it from other processors, and because GCC's intrinsics do not declare the memory they read.
// All are volatile, or the compiler might run one ahead of the test that guards it.
#pragma once
#include "vector.h"

// A GCC or a Clang that has its header for AMX knows the instructions.
#if defined(__AVX512F__) && defined(__linux__) && \
    (__has_include(<amxbf16intrin.h>) || __has_include(<amxintrin.h>))
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BUILT_WITH_TILES = 1 };

// Linux's permission is for the whole process, and a forked child inherits it.
static int request_tiles(void) {
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    unsigned a, b, c, d;
    __cpuid_count(7, 0, a, b, c, d);
    if (!(b & bit_AVX512BW && d & 1 << 22 /* AMX-BF16 */ && d & 1 << 24 /* AMX-TILE */)) return 0;
    __cpuid_count(7, 1, a, b, c, d);
    return a & bit_AVX512BF16 && !syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA);
}

// For the calling thread, until it releases them: eight tiles of 16 rows of 64 bytes.
FASTASC_INLINE void configure_tiles(void) {
    static const struct __attribute__((aligned(64))) {
        unsigned char palette, first_row, reserved[14];
        unsigned short row_bytes[16];
        unsigned char rows[16];
    } shapes = {.palette = 1, .row_bytes = {[0 ... 7] = 64}, .rows = {[0 ... 7] = 16}};
    __asm__ volatile("ldtilecfg %0" ::"m"(shapes));
}

#define release_tiles() __asm__ volatile("tilerelease")
#define zero_tile(tile) __asm__ volatile("tilezero %%tmm" #tile ::)
#define add_tile_product(sums, left, right) \
    __asm__ volatile("tdpbf16ps %%tmm" #right ", %%tmm" #left ", %%tmm" #sums ::)

// `step` is in vectors, from row to row. A streamed tile is not kept in the L1 cache.
#define move_tile(instruction, rows, step) \
    __asm__ volatile(instruction ::"r"(rows), "r"((step) * sizeof(vector)) : "memory")
#define load_tile(tile, rows) move_tile("tileloadd (%0,%1), %%tmm" #tile, rows, 1)
#define stream_tile(tile, rows) move_tile("tileloaddt1 (%0,%1), %%tmm" #tile, rows, 1)
#define store_tile(tile, rows, step) move_tile("tilestored %%tmm" #tile ", (%0,%1)", rows, step)

// a[0], a[1], ..., b[0], b[1], ... as bfloat16, rounded to the nearest.
FASTASC_INLINE vector narrow(vector a, vector b) {
    __asm__ volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
}

// a[0], b[0], a[1], b[1], ... as bfloat16.
FASTASC_INLINE vector narrow_pairs(vector a, vector b) {
    const lane_bits lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const lane_bits sources = lanes | (lanes + LANES) << 16;
    __asm__ volatile("vpermw %1, %2, %0" : "=v"(a) : "v"(narrow(a, b)), "v"(sources));
    return a;
}

#else
enum { BUILT_WITH_TILES = 0 };
#define request_tiles() 0
#define configure_tiles()
#define release_tiles()
#define zero_tile(tile)
#define add_tile_product(sums, left, right)
#define load_tile(tile, rows) (void)(rows)
#define stream_tile(tile, rows) (void)(rows)
#define store_tile(tile, rows, step)
#define narrow(a, b) (a)
#define narrow_pairs(a, b) (b)
#endif
