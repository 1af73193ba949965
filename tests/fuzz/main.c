// libFuzzer's entry points. `--NAME` chooses the harness: libFuzzer passes over options with two dashes.
#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const struct harness *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *option = *argc > 1 ? (*argv)[1] : "";
    registry_each (harness, harnesses)
        if (strncmp(option, "--", 2) == 0 && strcmp(option + 2, (*harness)->name) == 0)
            chosen = *harness;
    if (!chosen) {
        fputs("The first argument must be --NAME, for a folder of tests/fuzz/inputs.\n", stderr);
        exit(2);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    chosen->run((struct input){bytes, size});
    return 0;
}
