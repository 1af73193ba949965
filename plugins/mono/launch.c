#include "mono/launch.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <regex.h>
#include <string.h>
#include <unistd.h>

#define SCRIPT_HEAD_BYTES 16384

static bool mentions_mono(const char *text)
{
    regex_t word;
    if (regcomp(&word, "(^|[/ \t\n\"'=])(mono(-sgen)?|[^ \t\n]*\\.exe)($|[ \t\n\"';])",
                REG_EXTENDED | REG_NOSUB))
        return false;
    bool found = regexec(&word, text, 0, NULL, 0) == 0;
    regfree(&word);
    return found;
}

static int open_program(const char *name)
{
    if (strchr(name, '/'))
        return file_open_regular(name);
    scoped_free char *directories = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        scoped_free char *path = xasprintf("%s/%s", *directory ? directory : ".", name);
        if (access(path, X_OK) == 0)
            return file_open_regular(path);
    }
    return -1;
}

bool launches_mono(char *const *argv)
{
    for (char *const *word = argv; *word; word++)
        if (mentions_mono(*word))
            return true;
    char head[SCRIPT_HEAD_BYTES] = {0};
    scoped_close int fd = *argv ? open_program(*argv) : -1;
    return fd >= 0 && read(fd, head, sizeof head - 1) > 0 && text_starts(head, "#!") && mentions_mono(head);
}
