// Allocates from code that its perf map names `first`. "reuse" then gives that address to `second`.
#include "target.h"

#include <sys/mman.h>

#ifdef __aarch64__
static const uint32_t call_it[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#else
static const uint8_t call_it[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#endif

int main(void)
{
    char path[64],
        *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, call_it, sizeof call_it);
    __builtin___clear_cache(code, code + sizeof call_it);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    CHECK(map && fprintf(map, "%lx 20 first\n", (long)code) > 0 && fflush(map) == 0);
    ready();
    for (const char *command; (command = next_command()); say("done"))
        if (is(command, "reuse"))
            CHECK(fprintf(map, "%lx 20 second\n", (long)code) > 0 && fflush(map) == 0);
        else
            keep(((void *(*)(size_t, typeof(malloc) *))code)(100000, malloc));
    return unlink(path);
}
