// Telling a runtime's collector from the program by a native stack, also where functions have no names.
#pragma once

#include "runtime/runtime.h"

// What a plugin registers. Each collection, or step of one, begins with a test that can lead to a message.
// The code that can be reached only through that test is the collector's, wherever it has been inlined.
struct collector_signature {
    const struct runtime *runtime; // which has `scripts`
    const char *message;
    // If not 0: a flag that each function with the test must clear again. One that does not is a helper,
    // which returns before the work is done.
    uint64_t running_flag;
    const char *const *evaluators; // functions that run the program's code; NULL ends the list
};

REGISTRY(collector_signatures, struct collector_signature);

enum code_owner {
    OWNER_EITHER, // it depends on the caller
    OWNER_DOUBTFUL,
    OWNER_COLLECTOR,
    OWNER_PROGRAM,
};

struct code_range {
    struct range range;
    enum code_owner owner;
};

struct collector_code {
    VEC(struct code_range) ranges; // by address
};

// NULL if it has none. `runtime` may be NULL.
const struct collector_signature *collector_signature_of(const struct runtime *runtime);
// It only reads. On failure `code` is left empty.
bool collector_code_find(struct modules *modules, const struct collector_signature *signature,
                         struct collector_code *code, struct error *err);
void collector_code_deinit(struct collector_code *code);
// Whose work a frame at this instruction, and all that it calls, is doing.
enum code_owner collector_code_owner(const struct collector_code *code, uint64_t address);
