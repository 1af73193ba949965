#include "compat/share_compare.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/page.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "pages/checker.h"
#include "pages/dump.h"

#include <jansson.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define RULE "#-------------------------------------------------------------------------------\n"

EMBED_FILE(timeline_page, "ui/compat/share_timeline.html");

static bool load_live(struct inventory *inventory, pid_t pid, struct error *err)
{
    SCOPED(process_close) struct process process;
    if (!process_open(&process, pid, err))
        return false;
    if (!pagemap_shows_frames())
        return error_set(err, "comparing two processes needs frame numbers, which the kernel shows only with "
                              "CAP_SYS_ADMIN") ||
               error_remedy(err, "use sudo, or `meminspect share %d` for private against shared", pid);
    return inventory_take(inventory, &process, INVENTORY_PAGES, err);
}

static char *name_of_frame(const char *pattern, uint64_t frame)
{
    char *name = xstrdup(pattern);
    for (const char *mark; (mark = strstr(name, FRAME_MARK));) {
        scoped_free char *before = name;
        name = xasprintf("%.*s%lu%s", (int)(mark - before), before, frame, mark + strlen(FRAME_MARK));
    }
    return name;
}

// A number is a pid, unless a dump has that name.
static bool load(struct inventory *inventory, const char *pattern, uint64_t frame, struct error *err)
{
    scoped_free char *name = name_of_frame(pattern, frame);
    uint64_t pid = 0;
    return parse_number(pattern, INT_MAX, &pid) && access(name, F_OK) != 0
               ? load_live(inventory, (pid_t)pid, err)
               : dump_read(inventory, name, err);
}

static const char *row_name(const struct checker_row *row)
{
    return *row->mapping->path ? text_basename(row->mapping->path) : "Anonymous";
}

struct columns {
    const struct compare_flags *flags;
    uint64_t page_kib;
};

// Kilobytes, or whole percent of the row's size.
static uint64_t shown(const struct columns *columns, const struct checker_row *row, uint64_t pages)
{
    return !columns->flags->percent ? pages * columns->page_kib : row->size ? 100 * pages / row->size : 0;
}

static uint64_t sort_key(const struct columns *columns, const struct checker_row *row)
{
    return columns->flags->order == 's'
               ? row->size
               : shown(columns, row, columns->flags->order == 'S' ? row->shared : row->mapped);
}

static int compare_rows(const void *left, const void *right, void *columns)
{
    const struct checker_row *a = left, *b = right;
    return COMPARE(sort_key(columns, b), sort_key(columns, a))
               ?: COMPARE(a->mapping->start, b->mapping->start);
}

static void write_line(FILE *out, const struct columns *columns, const char *name,
                       const struct checker_row *row)
{
    scoped_free char *text = text_printable(name);
    fprintf(out, "%s%*s %11lu %15lu %11lu\n", text, MAX(0, 40 - (int)text_width(text)), "",
            row->size * columns->page_kib, shown(columns, row, row->mapped),
            shown(columns, row, row->shared));
}

static void write_columns(FILE *out, const struct columns *columns, checker_rows *rows)
{
    if (columns->flags->order && rows->count)
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, (void *)columns);
    const char *unit = columns->flags->percent ? "%" : "KB";
    fprintf(out, "%-44sSize(KB)       Mapped(%s)   Shared(%s)\n" RULE, "#File", unit, unit);
    struct checker_row total = {0};
    vec_each (row, rows) {
        write_line(out, columns, row_name(row), row);
        total.size += row->size;
        total.mapped += row->mapped;
        total.shared += row->shared;
    }
    fputs(RULE, out);
    write_line(out, columns, "#TOTAL", &total);
}

// Laid out byte for byte as the original's, which is always in the order of addresses.
static void write_array(FILE *out, const checker_rows *rows)
{
    fputc('[', out);
    vec_each (row, rows) {
        scoped_free char *valid = text_valid(row_name(row));
        json_auto_t *name = json_string(valid);
        fprintf(out, "%s{\n\t\"name\":", row == rows->items ? "" : ", ");
        json_dumpf(name, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
        fprintf(out, ",\n\t\"size\":%lu,\n\t\"mapped\":%lu,\n\t\"shared\":%lu,\n\t\"base\":%lu\n}", row->size,
                row->mapped, row->shared, row->mapping->start);
    }
    fputc(']', out);
}

// `layout` has the mappings to report on: it takes over the target of frame 0.
static bool write_frame(FILE *out, const struct compare_flags *flags, uint64_t frame,
                        struct inventory *layout, struct error *err)
{
    scoped_inventory struct inventory reference = {0}, later = {0};
    struct inventory *target = frame ? &later : layout;
    if (!load(&reference, flags->reference, frame, err) || !load(target, flags->target, frame, err))
        return false;
    size_t page_size = inventory_page_bytes(layout);
    if (inventory_page_bytes(&reference) != page_size || inventory_page_bytes(target) != page_size)
        return error_set(err, "%s and %s have pages of different sizes, so they are not of one machine",
                         flags->reference, flags->target);
    scoped_vec checker_rows all = {0}, rows = {0};
    checker_compare(layout, &reference, target, &all);
    uint64_t moved = 0;
    vec_each (row, &all) {
        if ((flags->anonymous_only && *row->mapping->path) ||
            ((flags->shared_only || flags->frames) && !row->shared))
            continue;
        vec_push(&rows, *row);
        moved += row->moved;
    }
    if (flags->json || flags->frames)
        write_array(out, &rows);
    else
        write_columns(out, &(struct columns){flags, page_size / KIB}, &rows);
    if (moved && !flags->frames)
        progress_notice("note: %s of what is shared lies at another address in %s",
                        format_size((double)(moved * page_size)).text, flags->reference);
    return true;
}

static bool write_frames(FILE *out, const struct compare_flags *flags, struct inventory *layout,
                         struct error *err)
{
    if (!flags->frames)
        return write_frame(out, flags, 0, layout, err);
    for (uint64_t frame = 0; frame < flags->frames; frame++) {
        fputs(frame ? ", " : "[", out);
        if (!write_frame(out, flags, frame, layout, err))
            return false;
    }
    fputc(']', out);
    return true;
}

bool share_compare(const struct compare_flags *flags, FILE *out, struct error *err)
{
    // Gathered first, so that a bad dump late in a timeline leaves no half of an answer behind.
    struct buffer buffer;
    scoped_inventory struct inventory layout = {0};
    bool ok = write_frames(buffer_open(&buffer), flags, &layout, err);
    scoped_free char *text = buffer_finish(&buffer);
    if (!ok)
        return false;
    if (!flags->html)
        return (fputs(text, out) >= 0 && fflush(out) == 0) || error_errno(err, "cannot write the results");
    size_t page_size = inventory_page_bytes(&layout);
    scoped_free char *script = page_size == PAGE_BYTES_MIN
                                   ? xasprintf("timeline = %s;\n", text)
                                   : xasprintf("timeline = %s;\npageKiB = %zu;\n", text, page_size / KIB);
    if (!file_write("timeline.js", script, strlen(script), err) ||
        !file_write("index.html", timeline_page, strlen(timeline_page), err))
        return false;
    progress_notice("wrote index.html and timeline.js; open index.html in a browser");
    return true;
}
