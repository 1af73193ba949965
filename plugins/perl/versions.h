// The builds of Perl whose structures we know.
#pragma once

#include "perl/layout.h"
#include "perl/structures.h"
#include "runtime/scripts.h"

// One version, built with threads. scripts/runtime-layout prints it.
struct perl_version {
    struct perl_layout script;
    // In an interpreter.
    uint16_t arenas, main_package, main_code, main_file, shared_keys, extension_data;
    uint16_t saved, saved_count, temporaries, last_temporary;

    uint16_t lexical_flags, regexp_substrings, regexp_subject, regexp_code;
    uint16_t extended_hash_bytes, body_bytes[PERL_KINDS];
};

extern const struct interpreter_probe perl_probe;

// NULL for a version or build that we do not know. ERROR_AGAIN says that its library has gone.
const struct perl_version *perl_recognise(struct module *module, struct error *err);
