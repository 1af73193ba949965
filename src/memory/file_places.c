#include "memory/file_places.h"

#include "base/file.h"
#include "base/path.h"
#include "base/progress.h"
#include "base/text.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <ftw.h>
#include <string.h>

#define OPEN_DIRECTORIES_MAX 16

struct listed_file {
    char *build_id, *path;
};

static int sysroot = -1;
static VEC(char *) debug_dirs;
static VEC(struct listed_file) listed; // the ELF files in the first `listed_dirs` of those
static size_t listed_dirs;
static char *sysroot_path;
static char *first_sought; // in the debug directories
static bool has_matched;

char *build_id_text(const uint8_t *id, size_t size)
{
    char *text = xcalloc(2 * size + 1, 1);
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", id[i]);
    return text;
}

static int open_directory(const char *path, struct error *err)
{
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_errno(err, "cannot open the directory %s", path);
    return fd;
}

bool file_places_set_sysroot(const char *path, struct error *err)
{
    cleanup_close(&sysroot);
    free(sysroot_path);
    sysroot_path = xstrdup(path);
    return (sysroot = open_directory(path, err)) >= 0;
}

bool file_places_add_debug_dir(const char *path, struct error *err)
{
    scoped_close int fd = open_directory(path, err);
    return fd >= 0 && vec_push(&debug_dirs, xasprintf("%s/", path)); // the slash makes nftw() follow a link
}

int file_places_open_in_sysroot(const char *path)
{
    scoped_close int found = sysroot < 0 ? -1 : path_open_in_root(sysroot, path);
    return file_reopen_regular(found);
}

static int list_file(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    if (kind == FTW_D && strcmp(path + place->base, ".build-id") == 0)
        return FTW_SKIP_SUBTREE;
    scoped_close int fd = file_open_regular(path);
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    const void *id = NULL;
    ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &id) : 0;
    if (size > 0)
        vec_push(&listed, (struct listed_file){build_id_text(id, (size_t)size), xstrdup(path)});
    elf_end(elf);
    return progress_step("listing debug files", listed.count, 0) ? FTW_CONTINUE : FTW_STOP;
}

// Takes `path`.
static bool offer_path(const struct file_search *search, char *path)
{
    int fd = file_open_regular(path);
    free(path);
    return search->offer(search, fd);
}

// The usual names come first, since listing a large directory takes time.
static bool offer_debug_dirs(const struct file_search *search)
{
    const char *id = search->build_id;
    vec_each (dir, &debug_dirs)
        if ((id && (offer_path(search, xasprintf("%s.build-id/%.2s/%s.debug", *dir, id, id + 2)) ||
                    offer_path(search, xasprintf("%s.build-id/%.2s/%s", *dir, id, id + 2)))) ||
            offer_path(search, xasprintf("%s%s", *dir, text_basename(search->path))))
            return true;
    while (id && listed_dirs < debug_dirs.count &&
           nftw(debug_dirs.items[listed_dirs], list_file, OPEN_DIRECTORIES_MAX,
                FTW_PHYS | FTW_ACTIONRETVAL) != FTW_STOP)
        listed_dirs++;
    vec_each (file, &listed)
        if (id && strcmp(file->build_id, id) == 0 && search->offer(search, file_open_regular(file->path)))
            return true;
    return false;
}

bool file_places_offer(const struct file_search *search)
{
    scoped_free char *at_top = xasprintf("/%s", text_basename(search->path));
    if (debug_dirs.count && !first_sought && search->build_id)
        first_sought = xasprintf("%s with build ID %s", text_basename(search->path), search->build_id);
    if (offer_debug_dirs(search))
        return has_matched = true;
    return search->offer(search, file_places_open_in_sysroot(search->path)) ||
           search->offer(search, file_places_open_in_sysroot(at_top));
}

void file_places_notice_unmatched(void)
{
    if (first_sought && !has_matched)
        progress_notice("--debug-dir has none of the files that were looked for, such as %s", first_sought);
}

void file_places_each_option(void (*visit)(void *context, const char *option, const char *path),
                             void *context)
{
    if (sysroot_path)
        visit(context, "--sysroot", sysroot_path);
    vec_each (path, &debug_dirs)
        visit(context, "--debug-dir", *path);
}
