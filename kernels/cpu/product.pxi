# How a layer's product is cut into tasks, and which kernel takes each piece.

cdef enum:
    MOST_BLOCK_ROWS = 256
    MOST_SPARSE_PANELS = 16  # a block's: they share the work of marking its rows
    # In floats, from one panel of a block's sums to the next. The gap spreads them over the cache.
    SUMS_STEP = (MOST_BLOCK_ROWS + 11) * PANEL
    # In fp32 the scratch memory holds some of the right factor, the joined rows, and the sums.
    JOINED_AT = MOST_GROUP * SPAN * PANEL
    SUMS_AT = JOINED_AT + MOST_BLOCK_ROWS * SPAN
    MOST_PACKED = 1 << 19  # values of a block's left factor: half of an AMX core's L2 cache
    ROWS_WORTH_A_BLOCK = 16  # what fetching the right factor once more costs, in rows
    SPEED_OF_TILES = 4  # a guess, which only sets how many threads are started


cdef enum Transposed:
    NEITHER, LEFT, RIGHT


cdef struct Block:
    Py_ssize_t first_row, rows, first_panel, panels


cdef class Product(Pass):
    """A pass in which each task makes a block of `left @ right`, and hands it to `finish`.

    Either factor may be stored `transposed`. With `bf16` both are rounded, for AMX.
    Otherwise zeros are skipped if the left one is `sparse`.
    """

    cdef const float[:, :, ::1] left, right
    cdef Transposed transposed
    cdef bint bf16, sparse
    cdef Py_ssize_t rows, terms, panels
    # A block has at most `most_rows`, from a multiple of `grain` on.
    cdef Py_ssize_t grain, most_rows, row_blocks, panel_blocks

    def __init__(self, left, right, *, transposed, rows, terms, panels, sparse, bf16):
        if bf16 and not tiles_are_open:
            raise ValueError("bf16 needs AMX, which is not open.")
        self.left, self.right, self.transposed, self.bf16 = left, right, transposed, bf16
        self.rows, self.terms, self.panels = rows, terms, panels
        self.cost = (rows + ROWS_WORTH_A_BLOCK) * terms * panels * PANEL
        self.grain = PANEL if bf16 or transposed == LEFT else 1
        if bf16:
            runs = ceil_div(terms, PANEL)
            squares = max(min(MOST_PACKED // (runs * SQUARE), MOST_BLOCK_ROWS // PANEL), 1)
            self.most_rows = squares * PANEL
            self.scratch_floats = SQUARE + (1 + squares) * runs * SQUARE // 2
            self.cost /= SPEED_OF_TILES
        else:
            self.most_rows = MOST_BLOCK_ROWS // 2 if transposed == LEFT else MOST_BLOCK_ROWS
            # Even dense, a row or two need a group of panels to hide the latency of their sums.
            self.sparse = (sparse or rows <= 2) and panels >= LEAST_GROUP
            self.scratch_floats = SUMS_AT + MOST_SPARSE_PANELS * SUMS_STEP

    cdef void finish(
        self, const float* sums, Py_ssize_t panel, Py_ssize_t row, Py_ssize_t rows, int64_t step
    ) noexcept nogil:
        """Take the sums of some rows of a panel, from `row` on, while they are in the cache."""

    cdef Py_ssize_t depth(self, Py_ssize_t panel, Py_ssize_t panels) noexcept nogil:
        """The terms after which these panels of the right factor hold only zeros."""
        return self.terms

    cdef void divide(self, int threads) noexcept:
        """Cut the rows into as many blocks as lets the busiest thread finish first."""
        cdef Py_ssize_t blocks, time, best = PY_SSIZE_T_MAX
        cdef Py_ssize_t grains = ceil_div(self.rows, self.grain)
        cdef Py_ssize_t fewest = ceil_div(self.rows, self.most_rows)
        # Blocks that pack or mark their left factor are wide, and are cut across the weights.
        cdef Py_ssize_t ways = ceil_div(threads, grains) if self.transposed == LEFT else threads
        if self.bf16:
            self.panel_blocks = min(ways, self.panels)
        elif self.sparse:
            ways *= ceil_div(self.panels, ways * MOST_SPARSE_PANELS)
            self.panel_blocks = min(ways, self.panels // LEAST_GROUP)
        else:
            self.panel_blocks = self.panels
        for blocks in range(fewest, min(fewest + threads, grains + 1)):
            time = self.grain * ceil_div(grains, blocks) + ROWS_WORTH_A_BLOCK
            time *= ceil_div(blocks * self.panel_blocks, threads)
            if time < best:
                best, self.row_blocks, self.tasks = time, blocks, blocks * self.panel_blocks

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t down = task // self.panel_blocks, across = task % self.panel_blocks
        cdef Share grains = share_of(ceil_div(self.rows, self.grain), down, self.row_blocks)
        cdef Share panels = share_of(self.panels, across, self.panel_blocks)
        cdef Py_ssize_t row = grains.first * self.grain
        cdef Py_ssize_t rows = min(grains.count * self.grain, self.rows - row)
        cdef Block block = Block(row, rows, panels.first, panels.count)
        if BUILT_WITH_TILES and self.bf16:
            self.multiply_tiles(block, step, scratch)
        else:
            self.multiply_vectors(block, step, scratch)

    @cython.final
    cdef void multiply_vectors(self, Block block, int64_t step, float* scratch) noexcept nogil:
        """A span of terms at a time, whose part of the right factor stays in the L1 cache."""
        cdef Py_ssize_t i, panel, terms, length = SPAN if self.sparse else LEAST_GROUP * SPAN
        cdef Py_ssize_t depth = self.depth(block.first_panel, block.panels)
        cdef float* sums = scratch + SUMS_AT
        for i in range(block.panels):
            memset(sums + i * SUMS_STEP, 0, block.rows * PANEL * sizeof(float))
        for i in range(ceil_div(depth, length)):
            terms = min(length, depth - i * length)
            if self.sparse:
                self.add_sparse_span(block, i * length, terms, scratch)
            else:
                self.add_dense_span(block, i * length, terms, scratch)
        for i in range(block.panels):
            panel = block.first_panel + i
            self.finish(sums + i * SUMS_STEP, panel, block.first_row, block.rows, step)

    @cython.final
    cdef void add_dense_span(
        self, Block block, Py_ssize_t term, Py_ssize_t terms, float* scratch
    ) noexcept nogil:
        cdef const float* right = self.right_at(term, terms, block.first_panel, 1, scratch).values
        cdef float* sums = scratch + SUMS_AT
        cdef Py_ssize_t i, rows
        if self.transposed != LEFT:
            multiply_panels(
                self.rows_at(block, term).values, self.rows, block.rows, right, terms,
                Sums(sums, sums, PANEL),
            )
            return
        for i in range(ceil_div(block.rows, PANEL)):
            rows = min(PANEL, block.rows - i * PANEL)
            add_dense(self.columns_at(block, i, term), rows, right, terms, sums + i * SQUARE)

    @cython.final
    cdef void add_sparse_span(
        self, Block block, Py_ssize_t term, Py_ssize_t terms, float* scratch
    ) noexcept nogil:
        cdef uint64_t[MOST_BLOCK_ROWS] marks
        cdef Py_ssize_t i, index, panel, rows, groups = ceil_div(block.panels, MOST_GROUP)
        cdef Factor left, joined = Factor(scratch + JOINED_AT, SPAN, 1, PANEL)
        cdef Panels right, sums
        cdef Share group
        if self.transposed != LEFT:
            mark_rows(self.rows_at(block, term), block.rows, terms, marks, <vector*>joined.values)
        else:
            for i in range(ceil_div(block.rows, PANEL)):
                mark_columns(self.columns_at(block, i, term), terms, marks + i * PANEL)
        for index in range(groups):
            group = share_of(block.panels, index, groups)
            panel = block.first_panel + group.first
            if self.depth(panel, group.count) <= term:
                continue
            right = self.right_at(term, terms, panel, group.count, scratch)
            sums = Panels(scratch + SUMS_AT + group.first * SUMS_STEP, SUMS_STEP)
            if self.transposed != LEFT:
                add_sparse(joined, marks, block.rows, right, group.count, sums)
                continue
            for i in range(ceil_div(block.rows, PANEL)):
                left, rows = self.columns_at(block, i, term), min(PANEL, block.rows - i * PANEL)
                add_sparse(left, marks + i * PANEL, rows, right, group.count, sums)
                sums.values += SQUARE

    @cython.final
    cdef inline Factor rows_at(self, Block block, Py_ssize_t term) noexcept nogil:
        return rows_of(&self.left[term // PANEL, block.first_row, 0], self.rows)

    @cython.final
    cdef inline Factor columns_at(self, Block block, Py_ssize_t i, Py_ssize_t term) noexcept nogil:
        """A transposed left factor has its rows in panels: this is the block's `i`th."""
        return columns_of(&self.left[block.first_row // PANEL + i, term, 0])

    @cython.final
    cdef Panels right_at(
        self, Py_ssize_t term, Py_ssize_t terms, Py_ssize_t panel, Py_ssize_t panels, float* spare
    ) noexcept nogil:
        cdef Panels right = Panels(spare, SPAN * PANEL)
        cdef Py_ssize_t run, i
        if self.transposed != RIGHT:
            return Panels(<float*>&self.right[panel, term, 0], self.right.shape[1] * PANEL)
        for run in range(ceil_div(terms, PANEL)):
            for i in range(panels):
                transpose_panel_square(
                    <const vector*>&self.right[term // PANEL + run, (panel + i) * PANEL, 0],
                    vector_at(right, run * PANEL, 2 * i),
                )
        return right

    @cython.final
    cdef void multiply_tiles(self, Block block, int64_t step, float* scratch) noexcept nogil:
        """The left factor is packed for the L2 cache, and each panel of the right for the L1."""
        cdef Py_ssize_t runs = ceil_div(self.terms, PANEL), squares = ceil_div(block.rows, PANEL)
        cdef vector* right = <vector*>(scratch + SQUARE)
        cdef vector* left = right + runs * PANEL
        cdef Py_ssize_t i, panel, row
        for i in range(squares):
            self.pack_left(block.first_row + i * PANEL, left + i * runs * PANEL)
        configure_tiles()
        for panel in range(block.first_panel, block.first_panel + block.panels):
            self.pack_right(panel, right)
            for i in range(squares):
                multiply_squares(left + i * runs * PANEL, right, runs, <vector*>scratch)
                row = block.first_row + i * PANEL
                self.finish(scratch, panel, row, min(PANEL, self.rows - row), step)
        release_tiles()

    @cython.final
    cdef void pack_left(self, Py_ssize_t row, vector* out) noexcept nogil:
        cdef Py_ssize_t run, term
        for run in range(ceil_div(self.terms, PANEL)):
            term = run * PANEL
            if self.transposed == LEFT:
                pack_square(&self.left[row // PANEL, term, 0], self.terms - term, True, True, out)
            else:
                pack_square(&self.left[run, row, 0], self.rows - row, False, False, out)
            out += PANEL

    @cython.final
    cdef void pack_right(self, Py_ssize_t panel, vector* out) noexcept nogil:
        cdef Py_ssize_t run, term
        for run in range(ceil_div(self.terms, PANEL)):
            term = run * PANEL
            if self.transposed == RIGHT:
                pack_square(&self.right[run, panel * PANEL, 0], PANEL, False, True, out)
            else:
                pack_square(&self.right[panel, term, 0], self.terms - term, True, False, out)
            out += PANEL
