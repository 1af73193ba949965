// What the preloaded stub knows. The launcher fills it in, in the copy of the stub that it writes.
#pragma once

#include <stdint.h>

#define PRELOAD_CONFIG_MARK "meminspect preload"

struct preload_config {
    char mark[sizeof PRELOAD_CONFIG_MARK];
    int32_t only_pid;     // 0: every process
    uint32_t confinement; // the launcher's own Seccomp and Seccomp_filters, added up
    char socket_name[48]; // in the abstract namespace; padding is part of the name
};
