// `load` opens 2,100 copies of the library that its argument names. Any other command allocates.
#include "target.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>

static void load_copy(const char *library, int number)
{
    char path[32];
    snprintf(path, sizeof path, "./copy%d.so", number);
    int from = open(library, O_RDONLY), to = open(path, O_WRONLY | O_CREAT, 0700);
    CHECK(sendfile(to, from, NULL, 1 << 20) > 0 && close(from) == 0 && close(to) == 0);
    CHECK(dlopen(path, RTLD_LAZY));
}

int main(int argc, char **argv)
{
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        for (int number = 0; is(command, "load") && number < 2100; number++)
            load_copy(argv[argc - 1], number);
        keep(malloc(10));
    }
}
