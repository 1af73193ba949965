#include "base/templates.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define LEVELS_KEPT_MAX 2

static bool is_in_operator(const char *text, const char *at)
{
    while (at > text && strchr("<>=-", at[-1]))
        at--;
    return at - text >= (long)strlen("operator") && text_starts(at - strlen("operator"), "operator");
}

static bool opens_arguments(const char *text, const char *at)
{
    return *at == '<' && at > text && (isalnum((unsigned char)at[-1]) || at[-1] == '_') &&
           !is_in_operator(text, at);
}

// The bracket that closes the one at `open`, or NULL.
static const char *find_close(const char *text, const char *open)
{
    size_t depth = 0;
    for (const char *at = open; *at; at++) {
        if ((*at != '<' && *at != '>') || is_in_operator(text, at) || (*at == '>' && at[-1] == '-'))
            continue;
        depth += *at == '<' ? 1 : -1UL;
        if (!depth)
            return at;
    }
    return NULL;
}

char *templates_drop(const char *text, unsigned levels)
{
    char *result = xmalloc(strlen(text) + 1), *out = result;
    const char *closes[LEVELS_KEPT_MAX];
    unsigned depth = 0;
    bool balanced = true; // once a bracket has no partner, no later one is searched for
    for (const char *at = text; *at; *out++ = *at++) {
        depth -= depth && at == closes[depth - 1];
        if (!balanced || !opens_arguments(text, at))
            continue;
        const char *close = find_close(text, at);
        balanced = close;
        if (close && depth < MIN(levels, LEVELS_KEPT_MAX)) {
            closes[depth++] = close;
        } else if (close) {
            *out++ = '<';
            at = close;
        }
    }
    *out = '\0';
    return result;
}

char *templates_fit(const char *text, unsigned long columns)
{
    char *result = xstrdup(text);
    for (unsigned levels = LEVELS_KEPT_MAX + 1; levels-- > 0 && text_width(result) > columns;) {
        free(result);
        result = templates_drop(text, levels);
    }
    return result;
}
