// Runs a command that any process of this user may trace, also under Yama's default.
#include "target.h"

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    allow_tracing();
    execvp(argv[1], argv + 1);
    fail(__FILE__, __LINE__, argv[1]);
}
