# The kernels that lead from a file's bytes to the rows that a model reads.

include "pcm.pxi"
include "fft.pxi"
include "logmel.pxi"
include "resample.pxi"
include "overlap_save.pxi"
include "cepstra.pxi"
include "textures.pxi"
include "dynamics.pxi"
include "degrade.pxi"
include "multiscale.pxi"
