// A twin of each function in hopper.cuh. Copies and products happen as late as they may, so a
// missing wait, or memory that is reused too soon, gives a wrong answer.
#pragma once
#include "cuda.h"

struct BulkCopy {
    void* target;
    const void* source;
    int bytes;
};
static BulkCopy bulk_copies[64];

// A barrier holds the number of its copies that have arrived.
inline BulkCopy& copy_of(unsigned long long* barrier) {
    return bulk_copies[(unsigned long)barrier / 8 % 64];
}

inline void make_copy_barrier(unsigned long long* barrier) { *barrier = 0, copy_of(barrier) = {}; }

inline void copy_bulk(void* shared, const void* global, int bytes, unsigned long long* barrier) {
    if (((unsigned long)shared | (unsigned long)global | bytes) % 16) __builtin_trap();
    if (copy_of(barrier).bytes) __builtin_trap();
    copy_of(barrier) = {shared, global, bytes};
    __builtin_memset(shared, 0xff, bytes);
}

inline void await_bulk(unsigned long long* barrier, unsigned parity) {
    while (*barrier % 2 == parity)
        if (BulkCopy& copy = copy_of(barrier); copy.bytes) {
            __builtin_memcpy(copy.target, copy.source, copy.bytes);
            copy = {}, ++*barrier;
        } else {
            let_others_run();
        }
}

inline void publish_shared() {}

inline void sync_warpgroup() {
    static unsigned arrivals[8];
    unsigned& count = arrivals[threadIdx.x / 128];
    show_to_warp(&count, 0);
    for (const unsigned phase = count++ / 128; count / 128 == phase;) let_others_run();
}

inline unsigned long long descriptor(const uint4* first, unsigned gap) {
    return (unsigned long long)gap << 32 | (first - shared_memory<uint4>());
}

struct Products {
    struct {
        unsigned long long a, b;
        int group;
    } started[64];
    int count, groups;
};
static Products products[1024];

inline void begin_products() {}

template <int COUNT>
void wgmma(float (&)[COUNT], unsigned long long a, unsigned long long b) {
    Products& own = products[threadIdx.x];
    own.started[own.count++] = {a, b, own.groups};
}

inline void commit_products() { products[threadIdx.x].groups++; }

template <int PENDING, int COUNT>
void await_products(float (&sums)[COUNT]) {
    const auto run = [](unsigned long long factor, int half, int outer) {
        return shared_memory<unsigned>() + 4 * ((unsigned)factor + half * (factor >> 32) + outer);
    };
    Products& own = products[threadIdx.x];
    int kept = 0;
    for (int p = 0; p < own.count; p++) {
        const auto product = own.started[p];
        if (product.group >= own.groups - PENDING) {
            own.started[kept++] = product;
            continue;
        }
        for (int i = 0; i < COUNT; i++)
            for (int half = 0; half < 2; half++) {
                const int row = threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + i / 2 % 2 * 8;
                const unsigned* left = run(product.a, half, row);
                const unsigned* right = run(product.b, half, i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2);
                for (int k = 0; k < 4; k++) add_products(sums[i], left[k], right[k]);
            }
    }
    own.count = kept;
    show_to_warp(&kept, 0);
}

inline unsigned rectify_pair(float first, float second) {
    return round_pair(first < 0 ? 0 : first, second < 0 ? 0 : second);
}
