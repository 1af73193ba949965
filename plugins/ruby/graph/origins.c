#include "ruby/graph/origins.h"

#include "base/text.h"
#include "ruby/objects/code.h"
#include "ruby/objects/members.h"
#include "ruby/objects/symbols.h"

#include <limits.h>
#include <string.h>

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

bool origin_of_code_is_library(struct ruby_reader *reader, uint64_t code)
{
    return origin_is_library(reader, ruby_code_path(reader, code));
}

char *origin_describe_code(struct ruby_reader *reader, uint64_t code)
{
    scoped_free char *label = ruby_text(reader, ruby_code_base_label(reader, code), NAME_MAX_BYTES);
    return label ? xasprintf("%s%s", label, *label == '<' ? "" : "()") : NULL;
}
