# The matrix product on AMX, with bfloat16 factors and fp32 sums.
#
# It works on squares of PANEL × PANEL. In bfloat16 a square is two tiles, in which each lane holds
# a pair of neighbouring terms. A left tile's rows are rows of the product, and a right tile's rows
# are pairs of terms. The sums of a square are four tiles, so that a tile once loaded is used twice.

cdef extern from "amx.h" nogil:
    enum:
        BUILT_WITH_TILES
    bint request_tiles()
    void configure_tiles()
    void release_tiles()
    void zero_tile(int tile)
    void add_tile_product(int sums, int left, int right)
    void load_tile(int tile, const vector* rows)
    void stream_tile(int tile, const vector* rows)
    void store_tile(int tile, vector* rows, int step)
    vector narrow(vector a, vector b)
    vector narrow_pairs(vector a, vector b)

cdef enum:
    SQUARE = PANEL * PANEL  # floats; in bfloat16 it takes PANEL vectors

cdef bint tiles_are_open = False


def open_tiles():
    """Whether this build, the processor and the operating system all allow AMX."""
    global tiles_are_open
    tiles_are_open = request_tiles()
    return tiles_are_open


cdef inline void pack_square(
    const float* panel, Py_ssize_t rows, bint terms_run_down, bint transposed, vector* out
) noexcept nogil:
    """Round the next PANEL of a panel's remaining `rows` into two tiles."""
    cdef const vector* square = <const vector*>panel
    cdef vector[2 * PANEL] padded
    cdef vector[LANES] tile
    cdef int half, i
    if rows < PANEL:
        for i in range(2 * PANEL):
            padded[i] = square[i] if i < 2 * rows else splat(0)
        square = padded
    for half in range(2):
        for i in range(LANES):
            if terms_run_down:
                tile[i] = narrow_pairs(square[4 * i + half], square[4 * i + 2 + half])
            else:
                tile[i] = narrow(square[half * PANEL + 2 * i], square[half * PANEL + 2 * i + 1])
        if transposed:
            transpose(tile)
        for i in range(LANES):
            out[half * LANES + i] = tile[i]


cdef inline void multiply_squares(
    const vector* left, const vector* right, Py_ssize_t count, vector* out
) noexcept nogil:
    """`out = left @ right`, for a row and a column of `count` packed squares."""
    cdef Py_ssize_t i
    zero_tile(0)
    zero_tile(1)
    zero_tile(2)
    zero_tile(3)
    for i in range(count):
        stream_tile(4, left + i * PANEL)
        load_tile(6, right + i * PANEL)
        add_tile_product(0, 4, 6)
        load_tile(7, right + i * PANEL + LANES)
        add_tile_product(1, 4, 7)
        stream_tile(5, left + i * PANEL + LANES)
        add_tile_product(2, 5, 6)
        add_tile_product(3, 5, 7)
    store_tile(0, out, 2)
    store_tile(1, out + 1, 2)
    store_tile(2, out + PANEL, 2)
    store_tile(3, out + PANEL + 1, 2)
