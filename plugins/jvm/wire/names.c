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

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    while (*prefixes && !text_starts(name, *prefixes))
        prefixes++;
    return *prefixes;
}

#define STARTS_WITH_ANY(name, ...) starts_with_any(name, (const char *const[]){__VA_ARGS__, NULL})

bool name_is_platform(const char *name)
{
    return STARTS_WITH_ANY(name, "java.", "jdk.", "sun.", "org.jruby.");
}

bool name_is_library(const char *name)
{
    return name_is_platform(name) ||
           STARTS_WITH_ANY(name, "javax.", "jakarta.", "com.sun.", "kotlin.", "kotlinx.", "scala.",
                           "clojure.", "groovy.", "org.apache.", "org.eclipse.", "org.springframework.",
                           "org.hibernate.", "org.slf4j.", "ch.qos.logback.", "com.google.common.",
                           "com.github.benmanes.caffeine.", "com.fasterxml.", "io.netty.");
}

bool name_is_container(const char *name)
{
    if (STARTS_WITH_ANY(name, "java.util.logging.", "java.util.zip.", "java.util.jar."))
        return false;
    return STARTS_WITH_ANY(name, "java.util.", "java.lang.ref.", "java.lang.String", "java.lang.ThreadLocal",
                           "java.lang.AbstractStringBuilder", "org.jruby.RubyHash", "org.jruby.RubyArray",
                           "org.jruby.specialized.RubyArray", "org.jruby.RubyString",
                           "org.jruby.util.ByteList");
}

bool name_is_inside(const char *name)
{
    const char *inner = strrchr(name, '$');
    return strcmp(name, "java.lang.Object[]") == 0 ||
           strcmp(name, "org.jruby.runtime.builtin.IRubyObject[]") == 0 ||
           (inner && name_is_container(name) &&
            (strstr(inner, "Node") || strstr(inner, "Entry") || strstr(inner, "TreeBin") ||
             strstr(inner, "Index")));
}

bool name_is_permanent_loader(const char *name)
{
    return STARTS_WITH_ANY(name, "jdk.internal.loader.ClassLoaders$", "sun.misc.Launcher$",
                           "com.sun.tools.javac.launcher.", "org.springframework.boot.loader.");
}
