// A harness feeds one parser. libFuzzer drives it under `make fuzz`, and a unit test replays its inputs.
#pragma once

#include "base/memory.h"
#include "base/registry.h"

#include <stdbool.h>
#include <string.h>

struct input {
    const uint8_t *bytes;
    size_t size;
};

struct harness {
    const char *name;          // its inputs are in tests/fuzz/inputs/NAME
    bool (*run)(struct input); // true if the parser accepted the input, and made sense of it
    bool takes_damage;         // the input is changes to a sound model, so random bytes reach the parser too
};

REGISTRY(harnesses, struct harness);

#define DEFINE_HARNESS(id, damage)                                                                       \
    static bool run_##id(struct input input);                                                            \
    static const struct harness id##_harness = {.name = #id, .run = run_##id, .takes_damage = (damage)}; \
    REGISTER(harnesses, id##_harness);                                                                   \
    static bool run_##id(struct input input)

// Each begins the body of `run`.
#define HARNESS(id) DEFINE_HARNESS(id, false)
#define DAMAGE_HARNESS(id) DEFINE_HARNESS(id, true)

// What must hold for any input.
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *condition);

// Takes a little-endian number off the front; beyond the end there are zeros.
uint64_t input_take(struct input *input, unsigned width);
// Takes the text up to a zero byte, as a new string.
char *input_text(struct input *input);
// A copy of the rest, with no room after it for an overrun to hide in.
void *input_copy(struct input input);

// The path of a folder for this harness, which is removed at exit.
const char *fuzz_folder(const char *name);
void fuzz_write(const char *folder, const char *name, const void *bytes, size_t size);
void fuzz_remove(const char *folder);
