// Which Perl a process runs: its version, its options, and where its interpreter keeps things.
#pragma once

#include "perl/layout.h"
#include "perl/versions.h"
#include "runtime/scripts.h"

struct perl_build {
    struct module *module;
    const struct perl_version *version;
    unsigned number; // 36 for 5.36
    bool has_threads;
    const char *value_option;   // an option that changes how values are stored, or NULL
    uint64_t interpreter;       // the first, or 0; for a build with globals, what `at` counts from
    uint16_t interpreter_bytes; // 0 for a build with globals
    struct perl_places at;
};

extern const struct interpreter_probe perl_probe;

// Fails for a version or build that we do not know. ERROR_AGAIN says that its library has gone.
bool perl_recognise(struct module *module, struct perl_build *build, struct error *err);
// What a walk over its frames needs. Fails for a build in which we cannot tell which thread runs a script.
bool perl_find_facts(const struct perl_build *build, struct perl_facts *facts, struct error *err);
