// Beside gperftools, in a program at rest: on SIGUSR1 it writes a line with the allocator's own statistics.
#include "target.h"

#include <signal.h>

__attribute__((weak)) int MallocExtension_GetNumericProperty(const char *name, size_t *value);

static size_t property(const char *name)
{
    size_t value;
    CHECK(MallocExtension_GetNumericProperty(name, &value));
    return value;
}

static void report(int signal)
{
    (void)signal;
    say("%zu %zu %zu", property("generic.current_allocated_bytes"),
        property("generic.heap_size") - property("tcmalloc.pageheap_unmapped_bytes"),
        property("tcmalloc.transfer_cache_free_bytes"));
}

__attribute__((constructor)) static void listen_for_signal(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = report, .sa_flags = SA_RESTART}, NULL);
}
