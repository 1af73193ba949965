#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

char *file_read(int fd, size_t limit, size_t *size)
{
    size_t used = 0, capacity = 4096;
    char *text = xmalloc(capacity);
    for (;;) {
        ssize_t got = read(fd, text + used, capacity - used - 1);
        if (got == 0)
            break;
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0 || (used += (size_t)got) > limit) {
            int cause = got < 0 ? errno : EFBIG;
            free(text);
            errno = cause;
            return NULL;
        }
        if (used + 1 == capacity)
            text = xrealloc(text, capacity *= 2);
    }
    text[used] = '\0';
    if (size)
        *size = used;
    return text;
}

char *file_read_at(int dir, const char *path, size_t limit, size_t *size)
{
    scoped_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : file_read(fd, limit, size);
}

bool file_write(const char *path, const void *bytes, size_t size, struct error *err)
{
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(bytes, 1, size, file) == size;
    return (file && fclose(file) == 0 && written) || error_errno(err, "cannot write to %s", path);
}

int file_reopen_regular(int path_fd)
{
    struct stat info;
    if (path_fd < 0 || fstat(path_fd, &info) != 0)
        return -1;
    if (!S_ISREG(info.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    scoped_free char *path = xasprintf("/proc/self/fd/%d", path_fd);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int file_open_regular(const char *path)
{
    scoped_close int found = open(path, O_PATH | O_CLOEXEC);
    return file_reopen_regular(found);
}
