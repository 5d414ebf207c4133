// Runs a kernel a block at a time, with a fibre for each thread. A warp runs as far as it can
// before the next one starts, in forward or in reverse order, so a missing barrier shows.
#define _XOPEN_SOURCE 700  // macOS has ucontext only with this
#include "scheduler.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <deque>

Index threadIdx, blockIdx, gridDim;
void* dynamic_shared_memory;

namespace {

constexpr int POISON = 0xff, STACK_BYTES = 1 << 17;
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };

struct Copy {
    void* target;
    int group;
    char bytes[16];
};

struct Fibre {
    jmp_buf resume;
    State state;
    int groups, shown;
    std::deque<Copy> copies;
    char* stack;
};

Fibre fibres[1024];
Shown shown[32][2][32];
jmp_buf scheduler;
void (*kernel)(void**);
void** arguments;

Fibre& self() { return fibres[threadIdx.x]; }

__attribute__((noinline)) void yield(State state) {
    self().state = state;
    if (!_setjmp(self().resume)) _longjmp(scheduler, 1);
}

void run_kernels() {
    for (;;) {
        kernel(arguments);
        yield(DONE);
    }
}

// A fibre starts through ucontext. Later switches avoid it, as it makes a system call each time.
__attribute__((noinline)) void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (self().stack) _longjmp(self().resume, 1);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = self().stack = new char[STACK_BYTES];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, run_kernels, 0);
    setcontext(&context);
}

int release(Fibre* first, Fibre* last, State state) {
    int count = 0;
    for (; first < last; first++)
        if (first->state == state) first->state = READY, count++;
    return count;
}

// Runs every thread to the block's next barrier. False if only part of a warp met for a shuffle.
bool run_warps(int threads, bool reverse) {
    const int warps = (threads + 31) / 32;
    for (int w = 0; w < warps; w++) {
        const int first = 32 * (reverse ? warps - 1 - w : w), lanes = std::min(32, threads - first);
        int met;
        do {
            for (int l = 0; l < lanes; l++) {
                const int thread = first + (reverse ? lanes - 1 - l : l);
                if (fibres[thread].state == READY) resume(thread);
            }
            met = release(fibres + first, fibres + first + lanes, AT_WARP_BARRIER);
        } while (met == 32);
        if (met) return false;
    }
    return true;
}

}  // namespace

void __syncthreads() { yield(AT_BLOCK_BARRIER); }

const Shown* show_to_warp(const void* value, unsigned size) {
    Shown* table = shown[threadIdx.x / 32][self().shown++ % 2];
    memcpy(table + threadIdx.x % 32, value, size);
    yield(AT_WARP_BARRIER);
    return table;
}

// Until the copy is awaited its target holds poison: neither the old value nor the new one.
void copy_async(void* shared, const void* global, bool valid) {
    if (((size_t)shared | (valid ? (size_t)global : 0)) % 16) __builtin_trap();
    Copy copy = {shared, self().groups, {}};
    if (valid) memcpy(copy.bytes, global, 16);
    memset(shared, POISON, 16);
    self().copies.push_back(copy);
}

void commit_copies() { self().groups++; }

void await_copy_groups(int pending) {
    auto& copies = self().copies;
    for (; !copies.empty() && copies.front().group < self().groups - pending; copies.pop_front())
        memcpy(copies.front().target, copies.front().bytes, 16);
}

extern "C" const char* launch(void (*entry)(void**), void** values, unsigned blocks, int threads,
                              void* shared, size_t shared_bytes, bool reverse) {
    kernel = entry, arguments = values, dynamic_shared_memory = shared, gridDim.x = blocks;
    for (unsigned block = 0; block < blocks; block++) {
        blockIdx.x = reverse ? blocks - 1 - block : block;
        memset(shared, POISON, shared_bytes);
        for (Fibre* fibre = fibres; fibre < fibres + threads; fibre++) {
            fibre->state = READY, fibre->groups = fibre->shown = 0;
            fibre->copies.clear();
        }
        do {
            if (!run_warps(threads, reverse)) {
                for (Fibre& fibre : fibres) fibre.stack = nullptr;  // abandon them mid-kernel
                return "part of a warp missed a shuffle";
            }
        } while (release(fibres, fibres + threads, AT_BLOCK_BARRIER));
    }
    return nullptr;
}
