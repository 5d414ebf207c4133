// The one matrix product. A block computes a tile of a · b and hands it, a quad at a time, to an
// epilogue; the product itself is never written to memory.
//
// Settings: Operand (bf16 on tensor cores, or float), the tile's TILE_ROWS and TILE_COLUMNS, and
// a warp's WARP_ROWS and WARP_COLUMNS. The depth passes through shared memory in slabs of SLAB,
// STAGES of them in flight. SPLITS warps share each part of the tile and take turns along the
// depth, which shortens a small product's chain of dependent instructions.
#pragma once
#include "quad.cuh"

constexpr int WARPS_ACROSS = TILE_COLUMNS / WARP_COLUMNS;
constexpr int WARPS_PER_SPLIT = TILE_ROWS / WARP_ROWS * WARPS_ACROSS;
constexpr int PIECE = 16 / sizeof(Operand);  // values in one copy
constexpr int SUMS_PITCH = TILE_COLUMNS + 8;
static_assert(THREADS == 32 * WARPS_PER_SPLIT * SPLITS);
static_assert(WARP_ROWS % 16 == 0 && WARP_COLUMNS % 16 == 0 && SLAB % (16 * SPLITS) == 0);

// A warp's sums, in 16 × 8 blocks as mma holds them: lane l has rows l / 4 and l / 4 + 8 of
// columns 2 (l % 4) and the next.
using Sums = float[WARP_ROWS / 16][WARP_COLUMNS / 8][4];

// Whether the index that the product sums over is a factor's first or its last.
enum Layout { DEPTH_FIRST, DEPTH_LAST };

// A row-major matrix as one factor. Its `extent` is along the index that is not summed over.
template <Layout LAYOUT>
struct Factor {
    const Operand* values;
    int extent, depth;
    int pitch = LAYOUT == DEPTH_FIRST ? extent : depth;  // less than that, and the rows overlap
};

// How one slab of a factor lies in shared memory. Padding keeps its lines in different banks.
template <Layout LAYOUT, int EXTENT>
struct Panel {
    static constexpr bool TRANSPOSED = LAYOUT == DEPTH_FIRST;
    static constexpr int LINES = TRANSPOSED ? SLAB : EXTENT, WIDTH = TRANSPOSED ? EXTENT : SLAB;
    static constexpr int PITCH = WIDTH + PIECE, SIZE = LINES * PITCH;

    static FASTASC_INLINE int index(int outer, int depth) {
        return TRANSPOSED ? depth * PITCH + outer : outer * PITCH + depth;
    }

    // What lies past the factor's edges arrives as zeros.
    static FASTASC_INLINE void fill(Operand* panel, Factor<LAYOUT> factor, int outer, int slab) {
        constexpr int ACROSS = WIDTH / PIECE, DOWN = THREADS / ACROSS;
        static_assert(THREADS % ACROSS == 0);
        const int line = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * PIECE;
        const int height = TRANSPOSED ? factor.depth : factor.extent;
        const int width = TRANSPOSED ? factor.extent : factor.depth;
        const int y = line + (TRANSPOSED ? slab * SLAB : outer);
        const int x = column + (TRANSPOSED ? outer : slab * SLAB);
        const Operand* source = factor.values + (y * factor.pitch + x);
#pragma unroll
        for (int i = 0; i < LINES; i += DOWN)
            if (LINES % DOWN == 0 || line + i < LINES)
                copy_async(panel + (line + i) * PITCH + column, source + i * factor.pitch,
                           x < width && y + i < height);
    }

    // Lane l names the 8 × 8 matrix, at (outer, depth), that becomes register l / 8.
    static FASTASC_INLINE void load(unsigned (&fragment)[4], const bf16* panel, int outer,
                                    int depth) {
        load_matrices<TRANSPOSED>(fragment, panel + index(outer, depth) + threadIdx.x % 8 * PITCH);
    }
};

// A warp's sums += 16 steps of depth, on tensor cores.
template <class A, class B>
FASTASC_INLINE void accumulate(Sums& sums, const bf16* a, const bf16* b) {
    const int low = threadIdx.x & 8, high = threadIdx.x / 2 & 8;
    unsigned left[WARP_ROWS / 16][4], right[WARP_COLUMNS / 16][4];
#pragma unroll
    for (int i = 0; i < WARP_ROWS / 16; i++) A::load(left[i], a, 16 * i + low, high);
#pragma unroll
    for (int j = 0; j < WARP_COLUMNS / 16; j++) B::load(right[j], b, 16 * j + high, low);
#pragma unroll
    for (int i = 0; i < WARP_ROWS / 16; i++)
#pragma unroll
        for (int j = 0; j < WARP_COLUMNS / 8; j++)
            mma(sums[i][j], left[i], right[j / 2][j % 2 * 2], right[j / 2][j % 2 * 2 + 1]);
}

// The same in fp32.
template <class A, class B>
FASTASC_INLINE void accumulate(Sums& sums, const float* a, const float* b) {
    const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
#pragma unroll 2
    for (int k = 0; k < 16; k++)
#pragma unroll
        for (int i = 0; i < WARP_ROWS / 16; i++)
#pragma unroll
            for (int j = 0; j < WARP_COLUMNS / 8; j++)
#pragma unroll
                for (int n = 0; n < 4; n++)
                    sums[i][j][n] += a[A::index(16 * i + row + n / 2 * 8, k)] *
                                     b[B::index(8 * j + column + n % 2, k)];
}

FASTASC_INLINE int tiles_across(int width) { return (width + TILE_COLUMNS - 1) / TILE_COLUMNS; }

// Calls finish(row, column, sums, fetch(row, column)) on each quad of one tile of a · b, numbered
// by rows. `fetch` reads what the epilogue needs, early enough for the product to hide the wait.
template <Layout LEFT, Layout RIGHT, class Fetch, class Finish>
FASTASC_INLINE void multiply_tile(Factor<LEFT> a, Factor<RIGHT> b, int tile, Fetch fetch,
                                  Finish finish) {
    using A = Panel<LEFT, TILE_ROWS>;
    using B = Panel<RIGHT, TILE_COLUMNS>;
    const int top = tile / tiles_across(b.extent) * TILE_ROWS;
    const int left = tile % tiles_across(b.extent) * TILE_COLUMNS;
    const int slabs = (a.depth + SLAB - 1) / SLAB;
    const auto a_panel = [](int slab) {
        return shared_memory<Operand>() + (unsigned)slab % STAGES * (A::SIZE + B::SIZE);
    };
    const auto b_panel = [&](int slab) { return a_panel(slab) + A::SIZE; };

    // A thread finishes one column of quads, a few at a time.
    constexpr int QUADS_ACROSS = TILE_COLUMNS / 4, ROW_STEP = THREADS / QUADS_ACROSS;
    constexpr int QUADS = (TILE_ROWS + ROW_STEP - 1) / ROW_STEP, FEW = QUADS < 4 ? QUADS : 4;
    const int quad_row = threadIdx.x / QUADS_ACROSS, quad_column = threadIdx.x % QUADS_ACROSS * 4;
    const int rows = left + quad_column < b.extent ? min(a.extent - top, TILE_ROWS) : 0;
    const auto for_few_quads = [&](int first, auto visit) {
#pragma unroll
        for (int n = 0; n < FEW; n++)
            if (const int row = quad_row + (first + n) * ROW_STEP; row < rows) visit(n, row);
    };
    decltype(fetch(0, 0)) fetched[FEW];
    const auto fetch_quad = [&](int n, int row) {
        fetched[n] = fetch(top + row, left + quad_column);
    };
    constexpr bool FETCH_EARLY = QUADS == FEW;  // a large tile has no registers to spare

    const auto start_slab = [&](int slab) {
        if (slab < slabs) {
            A::fill(a_panel(slab), a, top, slab);
            B::fill(b_panel(slab), b, left, slab);
        }
        commit_copies();
    };
#pragma unroll
    for (int slab = 0; slab < STAGES; slab++) start_slab(slab);
    if (FETCH_EARLY) for_few_quads(0, fetch_quad);

    const int warp = threadIdx.x / 32, split = warp / WARPS_PER_SPLIT;
    const int warp_top = warp % WARPS_PER_SPLIT / WARPS_ACROSS * WARP_ROWS;
    const int warp_left = warp % WARPS_ACROSS * WARP_COLUMNS;
    Sums sums = {};
    for (int slab = 0; slab < slabs; slab++) {
        await_copies<STAGES - 2>();
        __syncthreads();
        if (slab > 0) start_slab(slab - 1 + STAGES);  // every warp is done with that stage
#pragma unroll
        for (int k = 0; k < SLAB; k += 16 * SPLITS)
            accumulate<A, B>(sums, a_panel(slab) + A::index(warp_top, k + 16 * split),
                             b_panel(slab) + B::index(warp_left, k + 16 * split));
    }

    // The sums cross shared memory, to add the splits up and to reach the epilogue by rows.
    __syncthreads();
    const auto partial = [](int split, int row, int column) {
        return shared_memory<float>() + (split * TILE_ROWS + row) * SUMS_PITCH + column;
    };
#pragma unroll
    for (int i = 0; i < WARP_ROWS / 8; i++)
#pragma unroll
        for (int j = 0; j < WARP_COLUMNS / 8; j++)
            *reinterpret_cast<float2*>(partial(split, warp_top + 8 * i + threadIdx.x % 32 / 4,
                                               warp_left + 8 * j + threadIdx.x % 4 * 2)) = {
                sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < QUADS; first += FEW) {
        if (!FETCH_EARLY) for_few_quads(first, fetch_quad);
        for_few_quads(first, [&](int n, int row) {
            Quad total = load_quad(partial(0, row, quad_column));
#pragma unroll
            for (int other = 1; other < SPLITS; other++) {
                const Quad part = load_quad(partial(other, row, quad_column));
#pragma unroll
                for (int i = 0; i < 4; i++) total.at[i] += part.at[i];
            }
            finish(top + row, left + quad_column, total, fetched[n]);
        });
    }
}
