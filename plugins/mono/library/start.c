// The two ways in: preloaded by `meminspect run`, or loaded into a Mono that is running.
#include "mono/library/library.h"

#include "agent/our_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

DEFINE_OUR_NOTE();

bool meminspect_loaded;
struct shared_state *meminspect_mono_state;

// Mono 5.10 or later, with SGen: the Boehm collector has one generation, and cannot walk its heap.
static bool is_supported(void)
{
    void *volatile needed =
        (void *)mono_profiler_set_gc_root_register_callback; // weak, unknown to the compiler
    return needed && mono_gc_max_generation() == 1;
}

int meminspect_mono_start(void)
{
    if (!is_supported())
        return SHARED_UNSUPPORTED;
    if (!shared) {
        shared = reserve(sizeof *shared);
        if (!shared)
            return SHARED_NO_ROOM;
        profiler = mono_profiler_create(NULL);
        collections_listen();
        unloading_listen();
        meminspect_mono_state = shared;
    }
    if (!shared->head.listening)
        collections_take_size();
    shared->head.listening = 1;
    return SHARED_ACCEPTED;
}

// Takes this library out of the environment, so that the program's children do not load it.
static void leave_environment(void)
{
    Dl_info self;
    char *list = getenv("LD_PRELOAD");
    char *entry = list && dladdr(&shared, &self) ? strstr(list, self.dli_fname) : NULL;
    unsetenv(SHARED_VARIABLE);
    if (!entry)
        return;
    const char *rest = entry + strlen(self.dli_fname);
    if (*rest)
        rest++;
    else if (entry > list)
        entry--;
    memmove(entry, rest, strlen(rest) + 1);
    if (!*list)
        unsetenv("LD_PRELOAD");
}

// A forked child gets an idle shared state of its own.
static void leave_shared_state(void)
{
    if (map_memory(shared, sizeof *shared, ZEROS | MAP_FIXED, -1) == MAP_FAILED)
        mono_profiler_set_gc_allocation_callback(profiler, NULL);
}

// Only the first Mono process that the command starts gets the shared state.
static struct shared_state *claim_shared_state(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    bool valid = fcntl(fd, F_GET_SEALS) > 0 && lseek(fd, 0, SEEK_END) == sizeof(struct shared_state);
    struct shared_state *mapped = valid ? map_memory(NULL, sizeof *mapped, MAP_SHARED, fd) : MAP_FAILED;
    close(fd);
    if (mapped == MAP_FAILED)
        return NULL;
    madvise(mapped, sizeof *mapped, MADV_DONTDUMP);
    if (__sync_bool_compare_and_swap(&mapped->head.owner, 0, getpid()))
        return mapped;
    release(mapped, sizeof *mapped);
    return NULL;
}

static void on_runtime_up(MonoProfiler *unused)
{
    (void)unused;
    sites_begin_stacks();
    collections_take_size();
}

// What pthread_atfork() calls. That one is in the static part of libc, which this library is not linked with.
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *library);

__attribute__((constructor)) static void start_with_mono(void)
{
    meminspect_loaded = true;
    const char *path = getenv(SHARED_VARIABLE);
    if (!path || !is_supported() || mono_get_root_domain())
        return;
    shared = claim_shared_state(path);
    leave_environment();
    if (!shared)
        return;
    __register_atfork(NULL, NULL, leave_shared_state, NULL);
    profiler = mono_profiler_create(NULL);
    shared->head.counting = (uint32_t)mono_profiler_enable_allocations();
    shared->head.listening = shared->head.takes_turns = 1;
    collections_listen();
    sites_listen();
    lives_listen();
    unloading_listen();
    mono_profiler_set_runtime_initialized_callback(profiler, on_runtime_up);
    meminspect_mono_state = shared;
}
