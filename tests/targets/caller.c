// Calls any function that the process exports: "NAME NUMBER..." answers with the result. "buffer" gives the
// address of some memory, "text WORD" fills it, and "peek" and "poke NUMBER" read and write its first word.
// "load PATH" opens a library, in which names are then looked up, and "unload" closes it.
#include "target.h"

#include <dlfcn.h>

typedef uint64_t function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static uint64_t buffer[1024];
static void *library = RTLD_DEFAULT;

NOINLINE static uint64_t call_by_name(const char *name, char *numbers)
{
    uint64_t args[6];
    function *found = (function *)dlsym(library, name);
    CHECK(found);
    for (int i = 0; i < 6; i++)
        args[i] = strtoull(numbers, &numbers, 10);
    return found(args[0], args[1], args[2], args[3], args[4], args[5]); // @call
}

int main(void)
{
    ready();
    for (char *rest; (rest = (char *)next_command());) {
        const char *name = strsep(&rest, " ");
        uint64_t result = (uint64_t)buffer;
        if (is(name, "text"))
            strcpy((char *)buffer, rest);
        else if (is(name, "peek"))
            result = buffer[0];
        else if (is(name, "poke"))
            buffer[0] = strtoull(rest, NULL, 10);
        else if (is(name, "load"))
            CHECK((library = dlopen(rest, RTLD_NOW | RTLD_LOCAL)));
        else if (is(name, "unload"))
            CHECK(library && dlclose(library) == 0);
        else if (!is(name, "buffer"))
            result = call_by_name(name, rest ?: "");
        say("%llu", (unsigned long long)result);
    }
}
