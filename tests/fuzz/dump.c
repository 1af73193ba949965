// A dump: the text of map.txt or map.json, a zero byte, and the frame numbers of its mappings.
#include "fuzz.h"

#include "base/page.h"
#include "base/text.h"
#include "pages/checker.h"
#include "pages/dump.h"

#define MARK "\xef\xbb\xbf"

// With a byte order mark, CRLF and blank lines it must say the same.
static void check_windows_form(const char *text, const struct maps *clean)
{
    char *windows = xcalloc(strlen(text) + 1, 4), *end = stpcpy(windows, MARK);
    for (; *text; text++)
        end = *text == '\n' ? stpcpy(end, "\r\n\r\n") : mempcpy(end, text, 1);
    scoped_maps struct maps maps;
    REQUIRE(dump_parse_map(&maps, windows, ERROR_LOGGED) && maps.list.count == clean->list.count);
    for (size_t i = 0; i < maps.list.count; i++) {
        const struct mapping *a = &maps.list.items[i], *b = &clean->list.items[i];
        REQUIRE(a->start == b->start && a->end == b->end && a->offset == b->offset &&
                !strcmp(a->path, b->path));
    }
}

static void write_frames(const char *folder, const struct maps *maps, struct input frames)
{
    vec_each (mapping, &maps->list) {
        scoped_free char *name = xasprintf(DUMP_RAW_FORMAT, mapping->start, mapping->end);
        size_t size = MIN(frames.size, (mapping->end - mapping->start) / PAGE_BYTES_MIN * sizeof(uint64_t));
        fuzz_write(folder, name, frames.bytes, size);
        frames = (struct input){frames.bytes + size, frames.size - size};
    }
}

static bool compare_with_itself(const char *folder)
{
    scoped_inventory struct inventory inventory;
    scoped_vec checker_rows rows = {0};
    if (!dump_read(&inventory, folder, ERROR_LOGGED))
        return false;
    checker_compare(&inventory, &inventory, &inventory, &rows);
    vec_each (row, &rows)
        REQUIRE(row->shared == row->mapped && row->mapped <= row->size && !row->moved);
    return true;
}

HARNESS(dump)
{
    const char *folder = fuzz_folder("dump");
    scoped_free char *text = input_text(&input);
    scoped_free char *of_json = dump_map_of_json(text, ERROR_LOGGED);
    scoped_maps struct maps maps;
    if (!dump_parse_map(&maps, xstrdup(of_json ?: text), ERROR_LOGGED))
        return false;
    if (!of_json && !text_starts(text, MARK))
        check_windows_form(text, &maps);
    fuzz_write(folder, of_json ? "map.json" : "map.txt", text, strlen(text));
    write_frames(folder, &maps, input);
    bool accepted = compare_with_itself(folder);
    fuzz_remove(folder);
    return accepted;
}
