// The headers and dynamic symbols of a module whose file is gone, as they lie in a process's memory.
#include "fuzz.h"

#include "base/page.h"
#include "memory/module.h"

#include <fcntl.h>

#define MAPS "1000-2000 r-xp 00000000 00:01 7 gone.so (deleted)\n"

HARNESS(elf)
{
    const char *folder = fuzz_folder("elf");
    uint8_t memory[2 * PAGE_BYTES_MIN] = {0};
    memcpy(memory + PAGE_BYTES_MIN, input.bytes, MIN(input.size, PAGE_BYTES_MIN));
    fuzz_write(folder, "mem", memory, sizeof memory);
    fuzz_write(folder, "maps", MAPS, strlen(MAPS));
    fuzz_write(folder, "root", "", 0);
    SCOPED(process_close) struct process process = {.dir = open(folder, O_RDONLY | O_CLOEXEC), .pidfd = -1};
    SCOPED(modules_deinit) struct modules modules;
    REQUIRE(modules_init(&modules, &process, ERROR_LOGGED));
    return modules_lookup(&modules, "malloc") != 0;
}
