#include "perl/versions.h"

#include "base/memory.h"

// clang-format off
static const struct perl_version versions[] = {
    {.first = 26, .last = 26, .usual_stack = 240, .context_bytes = 96, .context_sub = 64, .lexical_flags = 41,
     .regexp_substrings = 88, .regexp_subject = 144, .regexp_code = 192, .regexp_bytes = 200,
     .hash_extension_bytes = 56, .extends_buckets = true, .pattern_in_body = true},
    {.first = 28, .last = 30, .usual_stack = 240, .context_bytes = 96, .context_sub = 64, .lexical_flags = 41,
     .regexp_substrings = 88, .regexp_subject = 144, .regexp_code = 192, .regexp_bytes = 200,
     .hash_extension_bytes = 56, .extends_buckets = true},
    {.first = 32, .last = 32, .usual_stack = 240, .context_bytes = 104, .context_sub = 72, .lexical_flags = 41,
     .regexp_substrings = 88, .regexp_subject = 144, .regexp_code = 184, .regexp_bytes = 192,
     .hash_extension_bytes = 56, .extends_buckets = true},
    {.first = 34, .last = 34, .usual_stack = 224, .context_bytes = 104, .context_sub = 72, .lexical_flags = 41,
     .regexp_substrings = 88, .regexp_subject = 144, .regexp_code = 184, .regexp_bytes = 192,
     .hash_extension_bytes = 56, .extends_buckets = true},
    {.first = 36, .last = 36, .usual_stack = 224, .context_bytes = 104, .context_sub = 72, .lexical_flags = 41,
     .regexp_substrings = 88, .regexp_subject = 144, .regexp_code = 184, .regexp_bytes = 192,
     .hash_extension_bytes = 56},
    {.first = 38, .last = 38, .usual_stack = 224, .context_bytes = 104, .context_sub = 72, .lexical_flags = 49,
     .regexp_substrings = 128, .regexp_subject = 184, .regexp_code = 216, .regexp_bytes = 224,
     .hash_extension_bytes = 112},
    {.first = 40, .last = 42, .usual_stack = 224, .context_bytes = 104, .context_sub = 72, .lexical_flags = 49,
     .regexp_substrings = 120, .regexp_subject = 184, .regexp_code = 216, .regexp_bytes = 224,
     .hash_extension_bytes = 112},
    {.first = 44, .last = 44, .usual_stack = 224, .context_bytes = 104, .context_sub = 72, .lexical_flags = 49,
     .regexp_substrings = 120, .regexp_subject = 184, .regexp_code = 216, .regexp_bytes = 224,
     .hash_extension_bytes = 120},
};
// clang-format on

const struct perl_version *perl_version(unsigned number)
{
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (number % 2 == 0 && versions[i].first <= number && number <= versions[i].last)
            return &versions[i];
    return NULL;
}
