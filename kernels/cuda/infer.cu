// Inference on Hopper, from normalised frames to probabilities. A warpgroup takes 64 rows through
// every layer in shared memory, so no hidden layer is ever written out.
//
// Matrices lie in chunks, each of which has 8 steps of depth for all rows or columns. The weights
// of all layers are one stream, in the order of their use, which passes through a ring of STAGES
// that a block's warpgroups share. Hidden layers have 256 or 512 units, and the head 32 STRIPS.
#include "hopper.cuh"
#include "softmax.cuh"

constexpr int GROUPS = THREADS / 128, ROWS = 64, STAGE = 1024;  // sizes are in uint4s
constexpr int ACTIVATIONS = ROWS * 512 / 8, LOGIT_PITCH = 32 * STRIPS + 2;
static_assert(TILE_ROWS == GROUPS * ROWS && ROWS * LOGIT_PITCH <= 4 * ACTIVATIONS);

struct Shared {
    uint4 stages[STAGES][STAGE], activations[GROUPS][ACTIVATIONS];
    unsigned long long arrived[STAGES];
    unsigned readers[STAGES];
};

// One thread's place in the stream of weights, which repeats for each of a block's rounds.
struct Ring {
    const uint4* weights;
    int length, unread;  // in stages: of the stream, and of all rounds from `slot` on
    int source = 0, slot = 0, parity = 0, warps = 0;

    FASTASC_INLINE void fill(int target) {
        Shared& shared = *shared_memory<Shared>();
        copy_bulk(shared.stages[target], weights + source * STAGE, 16 * STAGE,
                  shared.arrived + target);
    }

    FASTASC_INLINE void advance_source() { source = source + 1 == length ? 0 : source + 1; }

    FASTASC_INLINE int take() {
        const int taken = slot;
        await_bulk(shared_memory<Shared>()->arrived + slot, parity);
        if (++slot == STAGES) slot = 0, parity ^= 1;
        return taken;
    }

    // The last warp to be done with a stage refills it, so none waits for another.
    FASTASC_INLINE void release(int taken) {
        unsigned* readers = shared_memory<Shared>()->readers + taken;
        if (threadIdx.x % 32 == 0 && unread > STAGES && atomicInc(readers, warps - 1) == warps - 1)
            fill(taken);
        unread--;
        advance_source();
    }
};

// sums = bias + inputs · the next weights. Each chunk of the inputs is read `context` times, a row
// further down each time: so windows are never stacked.
template <int COUNT>
FASTASC_INLINE void affine(float (&sums)[COUNT], const uint4* inputs, int chunks, int context,
                           Ring& ring, const float*& bias) {
    constexpr int COLUMNS = 2 * COUNT, CHUNKS = STAGE / COLUMNS;
#pragma unroll
    for (int i = 0; i < COUNT; i += 4) {
        const float2 pair = reinterpret_cast<const float2*>(bias)[i + threadIdx.x % 4];
        sums[i] = sums[i + 2] = pair.x, sums[i + 1] = sums[i + 3] = pair.y;
    }
    bias += COLUMNS;

    int frame = 0, earlier = 0;
    const auto step = [&] { return ++frame < context ? 1 : (frame = 0, ROWS); };
    for (int chunk = 0; chunk < chunks; chunk += CHUNKS) {
        const int taken = ring.take();
        const uint4* weights = shared_memory<Shared>()->stages[taken];
        begin_products();
#pragma unroll
        for (int k = 0; k < CHUNKS; k += 2) {
            const int gap = step();
            wgmma(sums, descriptor(inputs, gap), descriptor(weights + k * COLUMNS, COLUMNS));
            inputs += gap + step();
        }
        commit_products();
        await_products<1>(sums);
        if (chunk) ring.release(earlier);
        earlier = taken;
    }
    await_products<0>(sums);
    ring.release(earlier);
}

// Row r's window is rows r onward of `inputs`. The first layer is `chunks` deep. Bit i of `wide`
// says that hidden layer i has 512 units.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
infer(const unsigned short* inputs, int rows, int pitch, int context, int chunks, int hidden,
      unsigned wide, const unsigned short* weights, int stages, const float* biases,
      float* probabilities, int classes, int* winners) {
    Shared& shared = *shared_memory<Shared>();
    const int thread = threadIdx.x % 128, blocks = gridDim.x;
    const int group = __shfl_sync(0xffffffffu, threadIdx.x / 128, 0);  // shows that it is uniform
    const int tiles = (rows + ROWS - 1) / ROWS;
    const int rounds = (tiles - 1 - (int)blockIdx.x) / (GROUPS * blocks) + 1;
    Ring ring = {reinterpret_cast<const uint4*>(weights), stages, rounds * stages};
    for (int slot = 0; slot < STAGES; slot++, ring.advance_source())
        if (threadIdx.x == 0 && slot < ring.unread) {
            make_copy_barrier(shared.arrived + slot);
            shared.readers[slot] = 0;
            publish_shared();
            ring.fill(slot);
        }
    __syncthreads();

    uint4* activations = shared.activations[group];
    const int own_row = thread / 32 * 16 + thread % 32 / 4;
    // Tiles go to every block's first warpgroup first, which spreads a short input widely.
    for (int tile = group * blocks + blockIdx.x; tile < tiles; tile += GROUPS * blocks) {
        ring.warps = 4 * min((tiles - 1 - tile) / blocks + group + 1, GROUPS);

        const int lines = ROWS + context - 1, across = (chunks + context - 1) / context;
        for (int i = thread; i < lines * across; i += 128) {
            const int line = i / across, chunk = i % across, row = tile * ROWS + line;
            copy_async(activations + chunk * lines + line, inputs + (row * pitch + 8 * chunk),
                       8 * chunk < pitch && row < rows + context - 1);
        }
        commit_copies();
        await_copies<0>();
        publish_shared();
        sync_warpgroup();

        const float* bias = biases;
        int depth = chunks;
        for (int layer = 0; layer < hidden; layer++) {
            // The outputs replace the inputs, so the first 256 wait in registers for the others.
            const bool is_wide = wide >> layer & 1;
            float sums[128];
            unsigned first[64];
            affine(sums, activations, depth, layer ? 1 : context, ring, bias);
#pragma unroll
            for (int i = 0; i < 64; i++) first[i] = rectify_pair(sums[2 * i], sums[2 * i + 1]);
            if (is_wide) affine(sums, activations, depth, layer ? 1 : context, ring, bias);

            sync_warpgroup();
            unsigned* own = reinterpret_cast<unsigned*>(activations + own_row) + thread % 4;
            const auto place = [&](int i) { return own + 4 * (i / 2 * ROWS + i % 2 * 8); };
#pragma unroll
            for (int i = 0; i < 64; i++) *place(i) = first[i];
            if (is_wide)
#pragma unroll
                for (int i = 0; i < 64; i++)
                    *place(64 + i) = rectify_pair(sums[2 * i], sums[2 * i + 1]);
            publish_shared();
            sync_warpgroup();
            depth = is_wide ? 64 : 32;
        }

        float head[STRIPS][16];
#pragma unroll
        for (auto& strip : head) affine(strip, activations, depth, 1, ring, bias);
        sync_warpgroup();
        float* logits = reinterpret_cast<float*>(activations);
#pragma unroll
        for (int i = 0; i < 8 * STRIPS; i++)
            *reinterpret_cast<float2*>(logits + (own_row + i % 2 * 8) * LOGIT_PITCH + i / 2 * 8 +
                                       thread % 4 * 2) = {head[i / 8][i % 8 * 2],
                                                          head[i / 8][i % 8 * 2 + 1]};
        sync_warpgroup();
        const int row = tile * ROWS + thread / ROW_LANES;
        classify_row<SIGMOID>(logits + thread / ROW_LANES * LOGIT_PITCH,
                              probabilities + row * classes, row < rows ? classes : 0,
                              winners + row);
        sync_warpgroup();
    }
}
