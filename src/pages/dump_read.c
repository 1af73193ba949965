#include "pages/dump.h"

#include "base/file.h"
#include "base/page.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAP_LIMIT (256 * MIB)
#define LARGEST_PAGE_BYTES (64 * KIB) // on any processor

static const char *skip_mark(const char *text)
{
    return text + (text_starts(text, "\xef\xbb\xbf") ? 3 : 0);
}

static bool take_address(char **next, uint64_t *value)
{
    *next += strspn(*next, " \t");
    *value = 0;
    if (text_starts(*next, "(nil)")) {
        *next += strlen("(nil)");
        return true;
    }
    errno = 0;
    return isxdigit((unsigned char)**next) && (*value = strtoull(*next, next, 16), errno == 0);
}

static bool parse_line(char *line, struct mapping *mapping)
{
    if (!take_address(&line, &mapping->start) || *line++ != '-' || !take_address(&line, &mapping->end) ||
        !take_address(&line, &mapping->offset) || (*line && !isblank((unsigned char)*line)))
        return false;
    mapping->path = line + strspn(line, " \t");
    return true;
}

static const char *fault_of(const struct maps *maps, const struct mapping *mapping)
{
    if (mapping->end <= mapping->start)
        return "ends before it starts";
    if ((mapping->start | mapping->end) % PAGE_BYTES_MIN)
        return "is not made of whole 4 KiB pages";
    if (maps->list.count && mapping->start < maps->list.items[maps->list.count - 1].end)
        return "overlaps the one before it, or is out of order";
    return NULL;
}

bool dump_parse_map(struct maps *maps, char *text, struct error *err)
{
    *maps = (struct maps){.text = text};
    char *rest = (char *)skip_mark(text);
    size_t number = 1;
    const char *line_end = strchr(rest, '\n') ? "\n" : "\r"; // not either, because a path may hold a CR
    for (char *line; (line = strsep(&rest, line_end)); number++) {
        for (size_t length = strlen(line); length && isspace((unsigned char)line[length - 1]);)
            line[--length] = '\0';
        struct mapping mapping = {0};
        if (!*line)
            continue;
        if (!parse_line(line, &mapping))
            return error_set(err, "line %zu is not `0xLOW-0xHIGH 0xOFFSET PATH`: %.80s", number, line);
        if (fault_of(maps, &mapping))
            return error_set(err, "mapping %zu, 0x%lx-0x%lx, %s", maps->list.count + 1, mapping.start,
                             mapping.end, fault_of(maps, &mapping));
        vec_push(&maps->list, mapping);
    }
    return maps->list.count || error_set(err, "it lists no mapping");
}

static bool write_json_item(FILE *out, json_t *item)
{
    char *texts[3];
    const char *file = NULL;
    uint64_t values[3];
    if (json_unpack(item, "{ss ss ss ss}", "lower", &texts[0], "upper", &texts[1], "offset", &texts[2],
                    "file", &file))
        return false;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (!take_address(&texts[i], &values[i]) || *texts[i])
            return false;
    scoped_free char *path = text_printable(file); // a newline in it would begin another mapping
    return fprintf(out, "0x%lx-0x%lx 0x%lx %s\n", values[0], values[1], values[2], path) > 0;
}

char *dump_map_of_json(const char *json, struct error *err)
{
    json_error_t fault;
    json_auto_t *list = json_loads(skip_mark(json), 0, &fault);
    if (!json_is_array(list)) {
        list ? error_set(err, "it is not an array") : error_set(err, "line %d: %s", fault.line, fault.text);
        return NULL;
    }
    scoped_free char *text = NULL;
    size_t size = 0, done = 0;
    FILE *out = open_memstream(&text, &size);
    while (done < json_array_size(list) && write_json_item(out, json_array_get(list, done)))
        done++;
    fclose(out);
    if (done == json_array_size(list))
        return TAKE(text);
    error_set(err, "mapping %zu needs the strings lower, upper and offset, in hex, and file", done + 1);
    return NULL;
}

// Leaves `maps` empty if the file is not there.
static bool read_map(struct maps *maps, const char *dump, const char *name, struct error *err)
{
    scoped_free char *path = xasprintf("%s/%s", dump, name);
    scoped_close int fd = file_open_regular(path);
    size_t size = 0;
    scoped_free char *text = fd < 0 ? NULL : file_read(fd, MAP_LIMIT, &size);
    if (!text)
        return errno == ENOENT || error_errno(err, "cannot read %s", path);
    if (strlen(text) != size)
        return error_set(err, "%s holds zero bytes, so it is damaged or not UTF-8", path) ||
               error_remedy(err, "take the dump again");
    char *lines = text_ends(name, ".json") ? dump_map_of_json(text, err) : TAKE(text);
    return (lines && dump_parse_map(maps, lines, err)) || error_wrap(err, "%s: %s", path, err->cause) ||
           error_remedy(err, "take the dump again");
}

// map.txt is the one that counts. But if it was cut at the end of a line, only map.json can tell.
static bool read_maps(struct maps *maps, const char *path, struct error *err)
{
    if (!read_map(maps, path, "map.txt", err))
        return false;
    if (!maps->list.count)
        return read_map(maps, path, "map.json", err) &&
               (maps->list.count ||
                error_set(err, "%s is no dump: it has neither map.txt nor map.json", path));
    scoped_maps struct maps other = {0};
    if (read_map(&other, path, "map.json", ERROR_LOGGED) && other.list.count &&
        other.list.count != maps->list.count)
        return error_set(err, "%s/map.txt lists %zu mappings but map.json lists %zu", path, maps->list.count,
                         other.list.count) ||
               error_remedy(err, "take the dump again, or remove the one that is wrong");
    return true;
}

static bool read_frames(struct inventory *inventory, const struct mapping *mapping, int fd, off_t size)
{
    uint64_t frames[4096];
    for (off_t at = 0; at < size;) {
        off_t data = lseek(fd, at, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        at = MAX(at, data - data % (off_t)sizeof *frames);
        ssize_t wanted = MIN((off_t)sizeof frames, size - at);
        if (wanted <= 0 || pread(fd, frames, (size_t)wanted, at) != wanted)
            return false;
        for (size_t i = 0; i < (size_t)wanted / sizeof *frames; i++, at += sizeof *frames)
            if (frames[i] & PAGEMAP_FRAME)
                inventory_add(inventory,
                              mapping->start + (uint64_t)at / sizeof *frames * inventory->dump_page_bytes,
                              PAGEMAP_PRESENT | (frames[i] & PAGEMAP_FRAME));
    }
    return true;
}

static off_t raw_bytes(const struct mapping *mapping, size_t page_size)
{
    return (off_t)((mapping->end - mapping->start) / page_size * sizeof(uint64_t));
}

// A dump does not state it, but a mapping's file has a word for each page.
static size_t find_page_bytes(const struct maps *maps, const char *dump)
{
    uint64_t edges = 0;
    vec_each (mapping, &maps->list)
        edges |= mapping->start | mapping->end;
    vec_each (mapping, &maps->list) {
        scoped_free char *path = xasprintf("%s/" DUMP_RAW_FORMAT, dump, mapping->start, mapping->end);
        struct stat info;
        if (stat(path, &info) != 0)
            break;
        for (size_t size = PAGE_BYTES_MIN; size <= LARGEST_PAGE_BYTES && edges % size == 0; size *= 2)
            if (info.st_size == raw_bytes(mapping, size))
                return size;
    }
    return PAGE_BYTES_MIN;
}

static bool read_raw(struct inventory *inventory, const char *dump, const struct mapping *mapping,
                     struct error *err)
{
    scoped_free char *path = xasprintf("%s/" DUMP_RAW_FORMAT, dump, mapping->start, mapping->end);
    scoped_close int fd = file_open_regular(path);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0)
        return errno == ENOENT ? error_set(err, "%s is missing, though the dump lists that mapping", path) ||
                                     error_remedy(err, "take the dump again")
                               : error_errno(err, "cannot read %s", path);
    off_t size = raw_bytes(mapping, inventory->dump_page_bytes);
    if (info.st_size != size)
        return error_set(err, "%s is %s: it has %ld bytes, and its mapping needs %ld", path,
                         info.st_size < size ? "truncated" : "too long", info.st_size, size) ||
               error_remedy(err, "take the dump again");
    return read_frames(inventory, mapping, fd, size) || error_errno(err, "cannot read %s", path);
}

bool dump_read(struct inventory *inventory, const char *path, struct error *err)
{
    *inventory = (struct inventory){.exact = true};
    scoped_close int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_errno(err, "cannot open the dump %s", path);
    if (!read_maps(&inventory->smaps.maps, path, err))
        return false;
    inventory->dump_page_bytes = find_page_bytes(&inventory->smaps.maps, path);
    vec_each (mapping, &inventory->smaps.maps.list)
        if (!read_raw(inventory, path, mapping, err))
            return false;
    return inventory->entries.count ||
           error_set(err, "every frame number in %s is 0, so it was taken without privilege", path) ||
           error_remedy(err, "take it again as root");
}
