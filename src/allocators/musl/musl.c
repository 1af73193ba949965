#include "allocators/musl/musl.h"

const struct allocator_type musl_type = {
    .name = "musl",
    .role = ROLE_LIBC,
    .signatures = (const struct signature[]){{"__libc_malloc_impl", ""}, {"__dls3", ""}, {0}},
};
