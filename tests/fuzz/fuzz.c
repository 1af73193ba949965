#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static char top[] = "/tmp/meminspect-fuzz-XXXXXX";

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: %s is false\n", file, line, condition);
    abort();
}

uint64_t input_take(struct input *input, unsigned width)
{
    uint64_t number = 0;
    for (unsigned i = 0; i < width && input->size; i++, input->size--)
        number |= (uint64_t)*input->bytes++ << 8 * i;
    return number;
}

char *input_text(struct input *input)
{
    char *text = xasprintf("%.*s", (int)input->size, (const char *)input->bytes);
    size_t used = MIN(strlen(text) + 1, input->size);
    *input = (struct input){input->bytes + used, input->size - used};
    return text;
}

void *input_copy(struct input input)
{
    return memcpy(xmalloc(input.size), input.bytes, input.size);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void fuzz_remove(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_top(void)
{
    fuzz_remove(top);
}

const char *fuzz_folder(const char *name)
{
    static char path[PATH_MAX];
    if (!*path)
        REQUIRE(mkdtemp(top) && atexit(remove_top) == 0);
    snprintf(path, sizeof path, "%s/%s", top, name);
    mkdir(path, 0700);
    return path;
}

// Without O_TRUNC, after which ext4 would write each version to the disk.
void fuzz_write(const char *folder, const char *name, const void *bytes, size_t size)
{
    scoped_free char *path = xasprintf("%s/%s", folder, name);
    scoped_close int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(write(fd, bytes, size) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
}
