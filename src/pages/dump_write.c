#include "pages/dump.h"

#include "base/page.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct writer {
    const struct inventory *inventory;
    const char *path;
    int dir;
    struct error *err;
};

static int is_raw(const struct dirent *file)
{
    return fnmatch(DUMP_RAW_PATTERN, file->d_name, 0) == 0;
}

// A map with no file of frames beside it is somebody else's, as after `dump .`.
static bool remove_old_dump(const struct writer *writer)
{
    scoped_free struct dirent **raws = NULL;
    int count = scandirat(writer->dir, ".", &raws, is_raw, NULL);
    if (count < 0)
        return error_errno(writer->err, "cannot read %s", writer->path);
    static const char *const maps[] = {"map.txt", "map.json"};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        if (count)
            unlinkat(writer->dir, maps[i], 0);
        else if (faccessat(writer->dir, maps[i], F_OK, 0) == 0)
            return error_set(writer->err, "%s/%s is no part of a dump", writer->path, maps[i]) ||
                   error_remedy(writer->err, "remove it, or name another directory");
    }
    for (int i = 0; i < count; i++) {
        unlinkat(writer->dir, raws[i]->d_name, 0);
        free(raws[i]);
    }
    return true;
}

// Never through a link: we run as root, often in /tmp.
static FILE *create(const struct writer *writer, const char *name)
{
    int fd = openat(writer->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? NULL : fdopen(fd, "w");
}

static bool finish(const struct writer *writer, const char *name, FILE *file, bool written)
{
    return (written && fflush(file) == 0 && !ferror(file)) ||
           error_errno(writer->err, "cannot write %s/%s", writer->path, name);
}

// Long stretches of absent pages become holes in the file.
static bool write_raw(const struct writer *writer, const struct mapping *mapping)
{
    scoped_free char *name = xasprintf(DUMP_RAW_FORMAT, mapping->start, mapping->end);
    scoped_fclose FILE *file = create(writer, name);
    bool ok = file && ftruncate(fileno(file), (off_t)((mapping->end - mapping->start) / page_bytes() *
                                                      sizeof(uint64_t))) == 0;
    uint64_t next = 0;
    for (struct inventory_page page = inventory_first(writer->inventory, mapping); page.entry;
         inventory_step(&page)) {
        uint64_t index = (page.address - mapping->start) / page_bytes();
        uint64_t frame = entry_is_mapped(*page.entry) ? pagemap_frame(*page.entry) : 0;
        ok = ok && (index == next || fseeko(file, (off_t)(index * sizeof frame), SEEK_SET) == 0) &&
             fwrite(&frame, sizeof frame, 1, file) == 1;
        next = index + 1;
    }
    return finish(writer, name, file, ok);
}

static json_t *json_address(uint64_t value)
{
    return value ? json_sprintf("0x%lx", value) : json_string("(nil)");
}

static bool write_map_json(const struct writer *writer)
{
    json_auto_t *list = json_array();
    vec_each (mapping, &writer->inventory->smaps.maps.list) {
        scoped_free char *path = text_valid(mapping->path);
        if (!inventory_is_ours(writer->inventory, mapping))
            json_array_append_new(list, json_pack("{so so so ss}", "lower", json_address(mapping->start),
                                                  "upper", json_address(mapping->end), "offset",
                                                  json_address(mapping->offset), "file", path));
    }
    scoped_fclose FILE *file = create(writer, "map.json");
    return finish(writer, "map.json", file, file && json_dumpf(list, file, JSON_INDENT(1)) == 0);
}

static bool write_map_text(const struct writer *writer)
{
    scoped_fclose FILE *file = create(writer, "map.txt");
    vec_each (mapping, &writer->inventory->smaps.maps.list)
        if (file && !inventory_is_ours(writer->inventory, mapping))
            fprintf(file, "0x%lx-0x%lx 0x%lx %s\n", mapping->start, mapping->end, mapping->offset,
                    mapping->path);
    return finish(writer, "map.txt", file, file != NULL);
}

bool dump_write(struct inventory *inventory, const struct process *process, const char *path,
                struct error *err)
{
    *inventory = (struct inventory){0};
    if (!pagemap_shows_frames())
        return error_set(err, "a dump holds frame numbers, which the kernel shows only with CAP_SYS_ADMIN") ||
               error_remedy(err, "use sudo, or `meminspect share %d` for private against shared",
                            process->pid);
    if (!inventory_take(inventory, process, INVENTORY_PAGES, err))
        return false;
    if (mkdir(path, 0777) != 0 && errno != EEXIST)
        return error_errno(err, "cannot make the directory %s", path);
    scoped_close int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_errno(err, "cannot write a dump into %s", path);
    struct writer writer = {.inventory = inventory, .path = path, .dir = dir, .err = err};
    if (!remove_old_dump(&writer))
        return false;
    vec_each (mapping, &inventory->smaps.maps.list)
        if (!inventory_is_ours(inventory, mapping) && !write_raw(&writer, mapping))
            return false;
    // Last, so that a dump that was cut short cannot pass for a whole one.
    return write_map_json(&writer) && write_map_text(&writer);
}
