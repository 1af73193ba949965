#include "jvm/wire/names.h"

#include "base/memory.h"
#include "base/text.h"
#include "jvm/wire/unicode.h"

#include <string.h>

static const char *primitive_name(const char *letters)
{
    static const char *const names[] = {"Zboolean", "Bbyte", "Cchar",  "Sshort",
                                        "Iint",     "Jlong", "Ffloat", "Ddouble"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (letters[0] == names[i][0] && !letters[1])
            return names[i] + 1;
    return letters;
}

static char *decode(const char *descriptor)
{
    size_t dimensions = strspn(descriptor, "[");
    const char *element = descriptor + dimensions;
    bool is_class = *element == 'L' && text_ends(element, ";");
    element = is_class ? element + 1 : primitive_name(element);
    size_t length = strlen(element) - is_class;
    char *name = xcalloc(length + 2 * dimensions + 1, 1), *end = mempcpy(name, element, length);
    while (dimensions--)
        end = stpcpy(end, "[]");
    return name;
}

// A hidden class, such as a lambda's, has a dot in its signature where its name has a slash.
char *name_from_signature(const char *signature)
{
    char *name = decode(signature);
    for (char *at = name; (at = strpbrk(at, "/.")); at++)
        *at = *at == '/' ? '.' : '/';
    return unicode_from_modified(name);
}

char *name_from_binary(const char *name)
{
    return unicode_from_modified(*name == '[' ? decode(name) : xstrdup(name));
}

char *name_of_reified(const char *name)
{
    const char *prefix = "rubyobj.";
    if (!text_starts(name, prefix) || text_ends(name, "]"))
        return NULL;
    char *ruby = xcalloc(2, strlen(name)), *end = ruby;
    for (const char *at = name + strlen(prefix); *at; at++)
        end = *at == '.' ? stpcpy(end, "::") : mempcpy(end, at, 1);
    return ruby;
}
