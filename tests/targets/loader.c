// Each command unloads its library and loads the one named, or with "data" maps memory in its place. The
// answer is where `entry` is; "call" only calls that.
#include "target.h"

#include <dlfcn.h>
#include <sys/mman.h>

int main(void)
{
    void *library = NULL, *entry = NULL;
    ready();
    for (const char *command; (command = next_command()); say("%p", entry)) {
        if (is(command, "call")) {
            CHECK(entry);
            ((void (*)(void))entry)();
            continue;
        }
        CHECK(!library || dlclose(library) == 0);
        library = is(command, "data") ? NULL : dlopen(command, RTLD_NOW);
        if (library)
            entry = dlsym(library, "entry");
        else
            CHECK(mmap((void *)((uintptr_t)entry & -(uintptr_t)getpagesize()), 4096, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED);
    }
}
