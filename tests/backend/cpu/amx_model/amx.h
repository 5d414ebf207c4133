// Stands in for kernels/cpu/amx.h. It aborts where the processor would fault, and also on a row
// that straddles cache lines or on tiles that were never released.
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "vector.h"

enum { BUILT_WITH_TILES = 1 };

// A quarter of a row, which any CPU computes at once.
typedef float Floats __attribute__((vector_size(16)));
typedef uint32_t Words __attribute__((vector_size(16)));
#define low_halves(words) (Floats)((words) << 16)
#define high_halves(words) (Floats)((words) & 0xffff0000)

typedef union {
    vector floats;
    Words parts[4];
    uint32_t words[LANES];
    uint16_t halves[2 * LANES];
} TileRow;

static int permitted;
static _Thread_local int configured;
static _Thread_local TileRow tiles[8][LANES];

static void require(int condition) {
    if (!condition) abort();
}

static int request_tiles(void) { return permitted = 1; }

static void configure_tiles(void) {
    require(!configured);
    configured = 1;
}

static void release_tiles(void) { configured = 0; }

static TileRow* tile_rows(int tile) {
    require(permitted && configured);
    return tiles[tile];
}

static void zero_tile(int tile) { memset(tile_rows(tile), 0, sizeof tiles[0]); }

static void load_tile(int tile, const vector* rows) {
    require((uintptr_t)rows % 64 == 0);
    memcpy(tile_rows(tile), rows, sizeof tiles[0]);
}

#define stream_tile load_tile

static void store_tile(int tile, vector* rows, int step) {
    require((uintptr_t)rows % 64 == 0);
    for (int i = 0; i < LANES; i++) rows[i * step] = tile_rows(tile)[i].floats;
}

// Word k of a left row, and row k of the right tile, hold terms 2k and 2k + 1.
static void add_tile_product(int sums, int left, int right) {
    require(sums != left && sums != right && left != right);
    TileRow *out = tile_rows(sums), *lefts = tile_rows(left), *rights = tile_rows(right);
    for (int part = 0; part < 4; part++) {
        Floats even[LANES], odd[LANES];
        for (int k = 0; k < LANES; k++) {
            even[k] = low_halves(rights[k].parts[part]);
            odd[k] = high_halves(rights[k].parts[part]);
        }
        for (int row = 0; row < LANES; row++) {
            Floats evens = {0}, odds = {0};
            for (int k = 0; k < LANES; k++) {
                const Words pair = (Words){0} + lefts[row].words[k];
                evens += low_halves(pair) * even[k];
                odds += high_halves(pair) * odd[k];
            }
            out[row].parts[part] = (Words)((Floats)out[row].parts[part] + (evens + odds));
        }
    }
}

// To the nearest, with ties to even. A subnormal becomes zero, and a NaN stays one.
static uint16_t to_bf16(uint32_t bits) {
    if (!(bits & 0x7f800000)) return bits >> 16 & 0x8000;
    if ((bits & 0x7fffffff) > 0x7f800000) return bits >> 16 | 0x40;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline vector narrow_to(vector a, vector b, int step, int gap) {
    TileRow first = {a}, second = {b}, out;
    for (int i = 0; i < LANES; i++) {
        out.halves[i * step] = to_bf16(first.words[i]);
        out.halves[i * step + gap] = to_bf16(second.words[i]);
    }
    return out.floats;
}

static vector narrow(vector a, vector b) { return narrow_to(a, b, 1, LANES); }
static vector narrow_pairs(vector a, vector b) { return narrow_to(a, b, 2, 1); }
