#include "base/path.h"

#include "base/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LINKS_MAX 40 // as in the kernel

// The directories from the root down. ".." goes back along it, so a rename meanwhile cannot lead out.
typedef VEC(int) fd_stack;

static void close_down_to(fd_stack *opened, size_t count)
{
    while (opened->count > count)
        cleanup_close(&opened->items[--opened->count]);
}

// Opens the first name of `*path`, and leaves the rest there, after the name's target if it is a link.
static bool step(fd_stack *opened, char **path, unsigned *links)
{
    scoped_free char *name = *path;
    char *rest = strchrnul(name, '/'), target[PATH_MAX] = "";
    *path = xstrdup(rest + (*rest != '\0'));
    *rest = '\0';
    if (strcmp(name, "..") == 0)
        close_down_to(opened, MAX(opened->count - 1, 1));
    if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return true;
    int fd = openat(opened->items[opened->count - 1], name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    vec_push(opened, fd);
    if (readlinkat(fd, "", target, sizeof target - 1) < 0)
        return true;
    close_down_to(opened, *target == '/' ? 1 : opened->count - 1);
    scoped_free char *after = *path;
    *path = xasprintf("%s/%s", target, after);
    errno = ELOOP;
    return ++*links <= LINKS_MAX;
}

static int open_name_by_name(int root, const char *path)
{
    scoped_vec fd_stack opened = {0};
    scoped_free char *rest = xstrdup(path);
    vec_push(&opened, root);
    bool ok = true;
    for (unsigned links = 0; ok && *rest;)
        ok = step(&opened, &rest, &links);
    int fd = ok ? fcntl(opened.items[opened.count - 1], F_DUPFD_CLOEXEC, 0) : -1;
    close_down_to(&opened, 1);
    return fd;
}

int path_open_in_root(int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    // It takes Linux 5.6, and older container profiles deny it.
    return fd < 0 && (errno == ENOSYS || errno == EPERM) ? open_name_by_name(root, path) : fd;
}

void environment_add(const char *name, const char *item)
{
    const char *others = getenv(name);
    scoped_free char *value = xasprintf("%s%s%s", others ?: "", others && *others ? ":" : "", item);
    setenv(name, value, 1);
}
