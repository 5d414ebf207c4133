# The threads, the products, and the kernels that train a network and score with it.

include "headers.pxi"
include "helpers.pxi"
include "team.pxi"
include "moves.pxi"
include "dropout.pxi"
include "dense.pxi"
include "sparse.pxi"
include "amx.pxi"
include "product.pxi"

include "gather.pxi"
include "forward.pxi"
include "convolve.pxi"
include "softmax.pxi"
include "backward.pxi"
include "update.pxi"
include "multiply.pxi"
include "pool.pxi"

PANEL_WIDTH = PANEL
