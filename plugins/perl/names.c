#include "perl/names.h"

#include "base/text.h"

#include <string.h>

#define FILE_BYTES_MAX 1024
#define LEXICAL_BYTES_MAX 255

static char *qualify(struct perl_heap *heap, uint64_t package, uint64_t key)
{
    scoped_free char *prefix = perl_key_text(heap, perl_package_key(heap, package)),
                     *name = perl_key_text(heap, key);
    return name ? xasprintf("%s::%s", prefix ?: "__ANON__", name) : NULL;
}

char *perl_glob_name(struct perl_heap *heap, uint64_t glob)
{
    uint64_t body = perl_word(heap, glob, 0);
    return qualify(heap, perl_word(heap, body, GLOB_PACKAGE), perl_word(heap, body, GLOB_NAME));
}

char *perl_code_file(struct perl_heap *heap, const struct value *code)
{
    uint64_t file = perl_word(heap, code->head.body, CODE_FILE);
    vec_each (interpreter, &heap->interpreters)
        if (!file && perl_word(heap, *interpreter, heap->members.main_code) == code->address)
            file = perl_word(heap, *interpreter, heap->members.main_file);
    return space_string(&heap->space, file, FILE_BYTES_MAX);
}

// A module goes by its package, since many files have one name.
static char *file_name(struct perl_heap *heap, const struct value *code)
{
    scoped_free char *file = perl_code_file(heap, code);
    char *package =
        file && text_ends(file, ".pm")
            ? perl_key_text(heap, perl_package_key(heap, perl_word(heap, code->head.body, CODE_PACKAGE)))
            : NULL;
    return package ?: xstrdup(!file || text_starts(file, "(eval ") ? "an eval" : text_basename(file));
}

char *perl_code_name(struct perl_heap *heap, const struct value *code)
{
    uint64_t body = code->head.body, flags = perl_number(heap, body, CODE_FLAGS, 4);
    uint64_t name = flags & (CODE_IS_ANONYMOUS | CODE_IS_FILE) ? 0 : perl_word(heap, body, CODE_NAME);
    scoped_free char *text = !name ? file_name(heap, code)
                             : flags & CODE_HAS_NO_GLOB
                                 ? qualify(heap, perl_word(heap, body, CODE_PACKAGE), name)
                                 : perl_glob_name(heap, name);
    return !text  ? NULL
           : name ? xasprintf("%s()", text)
                  : xasprintf("%s%s", flags & CODE_IS_FILE ? "" : "a sub of ", text);
}

char *perl_lexical_text(struct perl_heap *heap, uint64_t lexical)
{
    uint64_t text = perl_word(heap, lexical, LEXICAL_TEXT);
    if (!perl_number(heap, text, 0, 1) || !perl_number(heap, text, 1, 1) ||
        perl_word(heap, lexical, LEXICAL_OUR_PACKAGE))
        return NULL;
    return space_string(&heap->space, text, LEXICAL_BYTES_MAX);
}

static uint64_t lexical_flags(struct perl_heap *heap, uint64_t lexical)
{
    return perl_number(heap, lexical, heap->build.version->lexical_flags, 1);
}

bool perl_lexical_lasts(struct perl_heap *heap, uint64_t lexical)
{
    return lexical_flags(heap, lexical) & (LEXICAL_IS_CAPTURED | LEXICAL_IS_STATE);
}

// The code that declared a captured variable may be gone, so only its file is known.
char *perl_lexical_name(struct perl_heap *heap, const struct value *code, uint64_t lexical)
{
    scoped_free char *text = perl_lexical_text(heap, lexical);
    if (!text)
        return NULL;
    uint64_t flags = lexical_flags(heap, lexical);
    scoped_free char *place =
        flags & LEXICAL_IS_CAPTURED ? file_name(heap, code) : perl_code_name(heap, code);
    return xasprintf("%s %s in %s", flags & LEXICAL_IS_STATE ? "state" : "my", text, place ?: "a sub");
}

char *perl_field_name(struct perl_heap *heap, const struct reference *reference, bool with_key)
{
    if (reference->part)
        return xstrdup(reference->part);
    if (reference->way == BY_INDEX)
        return xasprintf("[%lu]", reference->detail);
    if (reference->way == AS_LEXICAL)
        return perl_lexical_text(heap, reference->detail) ?: xstrdup("(temporary or constant)");
    if (reference->way == AS_REFERENT)
        return xstrdup(reference->weak ? "(weak)" : "->");
    scoped_free char *key = with_key ? perl_key_text(heap, reference->detail) : NULL;
    return xasprintf("{%s}", key ?: "...");
}

char *perl_describe(struct perl_heap *heap, const struct value *value)
{
    if (kind_has_pads(value->kind))
        return perl_code_name(heap, value);
    scoped_free char *glob = head_is_glob(&value->head) ? perl_glob_name(heap, value->address) : NULL;
    return glob ? xasprintf("*%s", glob) : perl_glimpse(heap, value);
}

bool perl_file_is_library(const char *file)
{
    static const char *const folders[] = {"/perl5/",     "/perl/5",       "/perl-base/",
                                          "/site_perl/", "/vendor_perl/", "/core_perl/"};
    for (size_t i = 0; file && i < COUNT_OF(folders); i++)
        if (strstr(file, folders[i]))
            return true;
    return !file || text_starts(file, "(eval ") || text_ends(file, ".c");
}
