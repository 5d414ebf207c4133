"""The same work as fastasc's kernels do, written as an expert would in other libraries."""
