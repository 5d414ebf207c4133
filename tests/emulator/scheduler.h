// What an emulated CUDA thread can ask of the scheduler.
#pragma once

struct Index {
    unsigned x;
};

extern "C" {
extern Index threadIdx, blockIdx, gridDim;
extern void* dynamic_shared_memory;

void __syncthreads();

// Shows up to 32 bytes to the other lanes of the warp, and returns what each lane shows.
struct alignas(16) Shown {
    char bytes[32];
};
const Shown* show_to_warp(const void* value, unsigned size);

void copy_async(void* shared, const void* global, bool valid);
void commit_copies();
void await_copy_groups(int pending);
}
