"""The CPU kernels. Each instruction set compiles this same source with its own vector width."""

include "network.pxi"
include "matrices.pxi"
include "front_end.pxi"
include "mixture.pxi"


def instruction_sets():
    """The instruction sets that this CPU and its operating system can run, the fastest first."""
    usable = {"avx512": has_avx512(), "avx2": has_avx2(), "baseline": True}
    return tuple([name for name in usable if usable[name]])
