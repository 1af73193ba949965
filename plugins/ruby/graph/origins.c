#include "ruby/graph/origins.h"

#include "base/text.h"
#include "ruby/objects/members.h"
#include "ruby/objects/symbols.h"

#include <limits.h>
#include <string.h>

enum {
    BODY_PATH = 64,
    BODY_BASE_LABEL = 72,
};

bool origin_is_library(struct ruby_reader *reader, uint64_t path)
{
    const char *const folders[] = {"/gems/",      "/lib/ruby/",    "/lib64/ruby/",    "/share/ruby/",
                                   "/site_ruby/", "/vendor_ruby/", "-linux-gnu/ruby/"};
    scoped_free char *text = ruby_text(reader, path, PATH_MAX);
    if (!text || text_starts(text, "<internal:") || text_ends(text, ".so"))
        return true;
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (strstr(text, folders[i]))
            return true;
    return false;
}

// Code has its path, or an Array of that and its real path.
bool origin_of_code_is_library(struct ruby_reader *reader, uint64_t code)
{
    uint64_t path = ruby_word(reader, ruby_word(reader, code + CODE_BODY) + BODY_PATH);
    return origin_is_library(reader, ruby_array_item(reader, path, 0) ?: path);
}

char *origin_describe_code(struct ruby_reader *reader, uint64_t code)
{
    if (!ruby_is_imemo(ruby_word(reader, code), IMEMO_CODE))
        return NULL;
    uint64_t body = ruby_word(reader, code + CODE_BODY);
    scoped_free char *label = ruby_text(reader, ruby_word(reader, body + BODY_BASE_LABEL), NAME_MAX_BYTES);
    return label ? xasprintf("%s%s", label, *label == '<' ? "" : "()") : NULL;
}
