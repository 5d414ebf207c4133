# How a layer's product is cut into tasks, and which kernel takes each piece.

cdef enum:
    MOST_BLOCK_ROWS = 256
    SUMS_STEP = MOST_BLOCK_ROWS * PANEL  # in floats, from one panel of a block's sums to the next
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
    cdef bint bf16
    cdef Py_ssize_t rows, terms, panels
    # A block is `group` panels wide, and has at most `most_rows`, from a multiple of `grain` on.
    cdef Py_ssize_t group, groups, grain, most_rows, row_blocks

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
            self.most_rows = SPAN if transposed == LEFT else MOST_BLOCK_ROWS
            self.group = GROUP if sparse or rows <= 2 else 1  # a row needs a group to hide latency
            self.scratch_floats = GROUP * (SPAN * PANEL + SUMS_STEP)

    cdef void finish(
        self, const float* sums, Py_ssize_t panel, Py_ssize_t row, Py_ssize_t rows, int64_t step
    ) noexcept nogil:
        """Take the sums of some rows of a panel, from `row` on, while they are in the cache."""

    cdef void divide(self, int threads) noexcept:
        """Cut the rows into as many blocks as lets the busiest thread finish first."""
        cdef Py_ssize_t blocks, time, best = PY_SSIZE_T_MAX
        cdef Py_ssize_t grains = ceil_div(self.rows, self.grain)
        cdef Py_ssize_t fewest = ceil_div(self.rows, self.most_rows)
        if self.bf16:
            # Each block packs its own factors, so blocks are wide, and are cut across the weights.
            ways = ceil_div(threads, grains) if self.transposed == LEFT else threads
            self.group = ceil_div(self.panels, ways)
        self.groups = ceil_div(self.panels, self.group)
        for blocks in range(fewest, min(fewest + threads, grains + 1)):
            time = self.grain * ceil_div(grains, blocks) + ROWS_WORTH_A_BLOCK
            time *= ceil_div(blocks * self.groups, threads)
            if time < best:
                best, self.row_blocks, self.tasks = time, blocks, blocks * self.groups

    cdef void run(self, Py_ssize_t task, int64_t step, float* scratch) noexcept nogil:
        cdef Py_ssize_t index = task // self.groups, grains = ceil_div(self.rows, self.grain)
        cdef Py_ssize_t first = grains * index // self.row_blocks * self.grain
        cdef Py_ssize_t stop = min(grains * (index + 1) // self.row_blocks * self.grain, self.rows)
        cdef Py_ssize_t panel = task % self.groups * self.group
        cdef Block block = Block(first, stop - first, panel, min(self.group, self.panels - panel))
        if BUILT_WITH_TILES and self.bf16:
            self.multiply_tiles(block, step, scratch)
        else:
            self.multiply_vectors(block, step, scratch)

    @cython.final
    cdef void multiply_vectors(self, Block block, int64_t step, float* scratch) noexcept nogil:
        """A span of terms at a time, whose part of the right factor stays in the L1 cache."""
        cdef Py_ssize_t i, panel, length = GROUP * SPAN // self.group
        cdef float* sums = scratch + GROUP * SPAN * PANEL
        for i in range(block.panels):
            memset(sums + i * SUMS_STEP, 0, block.rows * PANEL * sizeof(float))
        for i in range(ceil_div(self.terms, length)):
            self.add_span(block, i * length, min(length, self.terms - i * length), sums, scratch)
        for i in range(block.panels):
            panel = block.first_panel + i
            self.finish(sums + i * SUMS_STEP, panel, block.first_row, block.rows, step)

    @cython.final
    cdef void add_span(
        self, Block block, Py_ssize_t term, Py_ssize_t terms, float* sums, float* scratch
    ) noexcept nogil:
        """Each case inlines the kernels, which are faster for knowing its steps."""
        cdef Py_ssize_t i, run, rows, row = block.first_row, panel = block.first_panel
        cdef Panels right = Panels(scratch, SPAN * PANEL)
        cdef Factor left
        if self.transposed == RIGHT:
            for run in range(ceil_div(terms, PANEL)):
                for i in range(block.panels):
                    transpose_panel_square(
                        <const vector*>&self.right[term // PANEL + run, (panel + i) * PANEL, 0],
                        vector_at(right, run * PANEL, 2 * i),
                    )
            left = rows_of(&self.left[term // PANEL, row, 0], self.rows)
            add_product(left, block.rows, terms, right, block.panels, sums)
            return
        right = Panels(<float*>&self.right[panel, term, 0], self.right.shape[1] * PANEL)
        if self.transposed == NEITHER:
            left = rows_of(&self.left[term // PANEL, row, 0], self.rows)
            add_product(left, block.rows, terms, right, block.panels, sums)
            return
        for i in range(ceil_div(block.rows, PANEL)):
            left = columns_of(&self.left[row // PANEL + i, term, 0])
            rows = min(PANEL, block.rows - i * PANEL)
            add_product(left, rows, terms, right, block.panels, sums + i * SQUARE)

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


cdef inline void add_product(
    Factor left, Py_ssize_t rows, Py_ssize_t terms, Panels right, Py_ssize_t panels, float* sums
) noexcept nogil:
    """`sums += left @ right`. A whole GROUP of panels, of at most SPAN terms, skips zeros."""
    cdef uint64_t[MOST_BLOCK_ROWS] marks
    cdef Py_ssize_t i
    if panels < GROUP:
        for i in range(panels):
            add_dense(left, rows, right.values + i * right.step, terms, sums + i * SUMS_STEP)
        return
    if left.term_step == 1:  # known once this is inlined
        mark_rows(left, rows, terms, marks)
    else:
        mark_columns(left, terms, marks)
    add_sparse(left, marks, rows, right, Panels(sums, SUMS_STEP))
