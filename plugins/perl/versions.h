// The versions of Perl whose structures we know.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// What changes between versions, and with no option of a build. scripts/runtime-layout prints it.
struct perl_version {
    uint16_t first, last; // 36 for 5.36
    uint16_t
        usual_stack; // in an interpreter with threads; for one that has not started, and so cannot show it
    uint16_t context_bytes, context_sub;
    uint16_t lexical_flags;
    uint16_t regexp_substrings, regexp_subject, regexp_code, regexp_bytes;
    uint16_t hash_extension_bytes;
    bool extends_buckets; // a hash's extension follows its buckets, and not its body
    bool pattern_in_body; // a pattern's text is pointed to in place of its capacity
};

// NULL for a development version, and one that is too old or too new.
const struct perl_version *perl_version(unsigned number);
