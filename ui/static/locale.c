// The static program carries the character classes of C.UTF-8, and reads no locale of the machine: there may
// be none, or one for another libc, or one whose character set needs a library.

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <locale.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CARRIED_LOCALE "meminspect.UTF-8"

EMBED_FILE(utf8_ctype, UTF8_CTYPE);

char *__real_setlocale(int category, const char *name);
char *__wrap_setlocale(int category, const char *name);
int __real___open_nocancel(const char *path, int flags, int mode);
int __wrap___open_nocancel(const char *path, int flags, int mode);

// glibc loads a locale only from a file, which it opens with this.
int __wrap___open_nocancel(const char *path, int flags, int mode)
{
    if (!text_ends(path, "/" CARRIED_LOCALE "/LC_CTYPE"))
        return __real___open_nocancel(path, flags, mode);
    int fd = memfd_create("LC_CTYPE", MFD_CLOEXEC);
    ssize_t size = utf8_ctype_end - utf8_ctype;
    if (fd >= 0 && pwrite(fd, utf8_ctype, (size_t)size, 0) != size)
        cleanup_close(&fd);
    return fd;
}

static const char *name_in_environment(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *name = getenv(variables[i]);
        if (name && *name)
            return name;
    }
    return "C";
}

// Readline calls it too. Every other category stays "C".
char *__wrap_setlocale(int category, const char *name)
{
    if (!name || (category != LC_CTYPE && category != LC_ALL))
        return __real_setlocale(category, NULL);
    name = *name ? name : name_in_environment();
    bool utf8 = strcasestr(name, "UTF-8") || strcasestr(name, "utf8");
    return __real_setlocale(LC_CTYPE, utf8 ? CARRIED_LOCALE : "C");
}
