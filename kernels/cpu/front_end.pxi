# The kernels that lead from samples to the rows that a model reads.

include "fft.pxi"
include "logmel.pxi"
include "resample.pxi"
include "cepstra.pxi"
include "describe.pxi"
