// One entry of a table of pools, as `Pools.table` in `fastasc/backend/multiscale.py` writes it.
#pragma once

enum { POOL_MEAN, POOL_ROOT, POOL_MAX, POOL_MIN, POOL_FLUX, POOL_RISE, POOL_FALL };

// `width` columns from `source` on become those from `target` on.
typedef struct {
    int kind, source, width, first, count, step, target;
} Pooling;
