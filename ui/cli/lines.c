#include "cli/lines.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

struct lines *lines_create(const char *path, struct error *err)
{
    bool standard = strcmp(path, "-") == 0;
    int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_errno(err, "cannot read commands from %s", path);
        return NULL;
    }
    struct lines *lines = xcalloc(1, sizeof *lines);
    lines->name = standard ? "standard input" : path;
    lines->fd = fd;
    return lines;
}

void lines_destroy(struct lines *lines)
{
    if (lines)
        close(lines->fd);
    free(lines);
}

char *lines_next(struct lines *lines)
{
    char *line = lines->buffer + lines->start;
    lines->buffer[lines->end] = '\0';
    size_t length = strcspn(line, "\r\n");
    if (!line[length] && !(lines->ended && length))
        return NULL;
    lines->start += length + (line[length] != '\0');
    line[length] = '\0';
    if (!lines->begun)
        line = text_after_bom(line);
    lines->begun = true;
    return line;
}

bool lines_fill(struct lines *lines, struct error *err)
{
    memmove(lines->buffer, lines->buffer + lines->start, lines->end -= lines->start);
    lines->start = 0;
    if (lines->end == LINE_BYTES_MAX)
        return error_set(err, "%s has a line of more than %d bytes", lines->name, LINE_BYTES_MAX);
    ssize_t got = read(lines->fd, lines->buffer + lines->end, LINE_BYTES_MAX - lines->end);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ||
               error_errno(err, "cannot read commands from %s", lines->name);
    if (memchr(lines->buffer + lines->end, '\0', (size_t)got))
        return error_set(err, "%s is not text, or is in UTF-16", lines->name) ||
               error_remedy(err, "save it as UTF-8");
    lines->end += (size_t)got;
    lines->ended = got == 0;
    return true;
}
