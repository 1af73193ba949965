#include "symbols/package.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>

char *package_with_debug_files(const char *path)
{
    // Since /usr was merged, dpkg may know /usr/lib/x as /lib/x.
    scoped_free char *line = xasprintf("\n%s\n", path);
    scoped_free char *unmerged =
        xasprintf("\n%s\n", path + (text_starts(path, "/usr/") ? strlen("/usr") : 0));
    char *package = NULL;
    glob_t lists = {0};
    glob("/var/lib/dpkg/info/*.list", GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; !package && i < lists.gl_pathc; i++) {
        scoped_free char *files = file_read_at(AT_FDCWD, lists.gl_pathv[i], GIB, NULL);
        const char *name = text_basename(lists.gl_pathv[i]);
        int length = (int)MIN(strcspn(name, ":"), strlen(name) - strlen(".list"));
        if (files && (strstr(files, line) || strstr(files, unmerged)))
            package = xasprintf("%.*s-%s", length, name, text_starts(name, "libc6:") ? "dbg" : "dbgsym");
    }
    globfree(&lists);
    return package;
}
