// The inline PTX that only Hopper (sm_90a) has: bulk copies, and products by a warpgroup, which
// is four warps. Both run beside the threads that start them.
#pragma once
#include "ptx.cuh"

#ifndef FASTASC_PTX  // an emulator brings its own

// A barrier in shared memory whose phase ends each time that a bulk copy has arrived.
FASTASC_INLINE void make_copy_barrier(unsigned long long* barrier) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                 :: "r"(shared_address(barrier)) : "memory");
}

FASTASC_INLINE void copy_bulk(void* shared, const void* global, int bytes,
                              unsigned long long* barrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;"
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];"
                 :: "r"(shared_address(shared)), "l"(global), "r"(bytes),
                    "r"(shared_address(barrier)) : "memory");
}

// Waits for the barrier's copy that has this parity, counting its copies from 0.
FASTASC_INLINE void await_bulk(unsigned long long* barrier, unsigned parity) {
    asm volatile("{ .reg .pred done;"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "@!done bra again; }"
                 :: "r"(shared_address(barrier)), "r"(parity) : "memory");
}

// Bulk copies and products see this thread's earlier writes to shared memory only after this.
FASTASC_INLINE void publish_shared() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

FASTASC_INLINE void sync_warpgroup() {
    asm volatile("bar.sync %0, 128;" :: "r"(1 + threadIdx.x / 128) : "memory");
}

FASTASC_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

FASTASC_INLINE void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most PENDING committed groups are in flight. With none, `sums` may be read.
template <int PENDING, int COUNT>
FASTASC_INLINE void await_products(float (&sums)[COUNT]) {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        if (PENDING == 0) asm volatile("" : "+f"(sums[i]) :: "memory");
}

// A factor of depth 16 is two runs in shared memory, each with 8 bf16 values for each row of a or
// column of b. The second starts `gap` uint4s after the first.
FASTASC_INLINE unsigned long long descriptor(const uint4* first, unsigned gap) {
    return 8ull << 32 | gap << 16 | shared_address(first) >> 4;
}

#define FASTASC_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define FASTASC_16(i) FASTASC_4(i), FASTASC_4(i + 4), FASTASC_4(i + 8), FASTASC_4(i + 12)
#define FASTASC_64(i) FASTASC_16(i), FASTASC_16(i + 16), FASTASC_16(i + 32), FASTASC_16(i + 48)

// Starts sums (64 × 32, fp32) += a (64 × 16) · b (16 × 32). A warp holds 16 rows, in blocks of 8
// columns as mma does.
FASTASC_INLINE void wgmma(float (&sums)[16], unsigned long long a, unsigned long long b) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
        "%12, %13, %14, %15}, "
        "%16, %17, 1, 1, 1, 0, 0;"
        : FASTASC_16(0) : "l"(a), "l"(b));
}

// The same for 256 columns.
FASTASC_INLINE void wgmma(float (&sums)[128], unsigned long long a, unsigned long long b) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {"
        "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, "
        "%12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
        "%24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
        "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
        "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, "
        "%60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70, %71, "
        "%72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, "
        "%84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "
        "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, "
        "%108, %109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, "
        "%120, %121, %122, %123, %124, %125, %126, %127}, "
        "%128, %129, 1, 1, 1, 0, 0;"
        : FASTASC_64(0), FASTASC_64(64) : "l"(a), "l"(b));
}

// ReLU of two values, rounded to bf16. A NaN stays one.
FASTASC_INLINE unsigned rectify_pair(float first, float second) {
    unsigned pair;
    asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
}

#endif
