#include "commands/explain/prose.h"

#include "base/buffer.h"
#include "base/templates.h"
#include "base/text.h"
#include "commands/explain/summary.h"

#include <string.h>

#define WIDTH 80
#define HEIGHT 23 // and the shell's prompt
#define LABEL_WIDTH 17
#define FIELD_LINES 2

static const char *text_at(const struct table *table, size_t row, const char *key)
{
    return table_row(table, row)[table_column(table, key)].text;
}

// Wraps at spaces, under the end of `label`.
static void write_wrapped(FILE *out, const char *label, const char *raw, size_t lines_max)
{
    scoped_free char *whole = text_printable(raw);
    scoped_free char *text =
        lines_max == SIZE_MAX ? TAKE(whole) : templates_fit(whole, WIDTH - strlen(label));
    int indent = (int)strlen(label);
    size_t room = WIDTH - (size_t)indent;
    for (const char *rest = text; *rest; rest += strspn(rest, " "), label = "") {
        size_t length = text_fit(rest, room);
        if (rest[length] && !--lines_max) {
            fprintf(out, "%-*s%.*s...\n", indent, label, (int)text_fit(rest, room - 3), rest);
            return;
        }
        const char *space = rest[length] ? memrchr(rest, ' ', length + 1) : NULL;
        length = space && (size_t)(space - rest) > length / 3 ? (size_t)(space - rest) : length;
        fprintf(out, "%-*s%.*s\n", indent, label, (int)length, rest);
        rest += length;
    }
}

static void write_field(FILE *out, const struct table *table, const char *name, const char *text)
{
    scoped_free char *label = xasprintf("   %-*s", LABEL_WIDTH - 3, name);
    if (text)
        write_wrapped(out, label, text, table->full ? SIZE_MAX : FIELD_LINES);
}

static char *format_finding(const struct table *table, size_t row)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    const char *location = text_at(table, row, "location"), *caller = text_at(table, row, "caller");
    int64_t pid = table_row(table, row)[table_column(table, "pid")].number;
    scoped_free char *number = xasprintf("%zu. ", row + 1);
    scoped_free char *headline = pid == table->pid
                                     ? xstrdup(text_at(table, row, "headline"))
                                     : xasprintf("pid %ld: %s", pid, text_at(table, row, "headline"));
    scoped_free char *place = caller ? xasprintf("%s < %s", location, caller) : NULL;
    scoped_free char *next = text_printable(text_at(table, row, "next"));
    write_wrapped(out, number, headline, table->full ? SIZE_MAX : FIELD_LINES);
    write_field(out, table, "allocated at",
                place && (table->full || text_width(place) <= WIDTH - LABEL_WIDTH) ? place : location);
    write_field(out, table, "evidence", text_at(table, row, "evidence"));
    fprintf(out, "   %-*s%s\n", LABEL_WIDTH - 3, "next", next); // whole, so that it can be pasted
    return buffer_finish(&buffer);
}

static char *format_heading(const struct table *table)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    const char *const *summary = table->summary.items;
    scoped_free char *both = xasprintf("%s  %s", summary[SUMMARY_PROCESS], summary[SUMMARY_STATE]);
    bool fits = strlen(both) <= WIDTH;
    write_wrapped(out, "", fits ? both : summary[SUMMARY_PROCESS], 1);
    write_wrapped(out, "", fits ? "" : summary[SUMMARY_STATE], 1);
    fputc('\n', out);
    write_wrapped(out, "", summary[SUMMARY_HEALTH], FIELD_LINES);
    return buffer_finish(&buffer);
}

static char *format_footing(const struct table *table)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputc('\n', out);
    write_wrapped(out, "", table->summary.items[SUMMARY_PARTS], FIELD_LINES);
    write_wrapped(out, "", table->summary.items[SUMMARY_COST], FIELD_LINES);
    return buffer_finish(&buffer);
}

static size_t count_lines(const char *text)
{
    size_t lines = 0;
    for (; (text = strchr(text, '\n')); text++)
        lines++;
    return lines;
}

static void write_rest(FILE *out, const struct table *table, size_t first)
{
    scoped_free char *kinds = xstrdup("");
    for (size_t row = first; row < table_rows(table); row++)
        if (!strstr(kinds, text_at(table, row, "finding")))
            text_append(&kinds, "%s%s", *kinds ? ", " : ": ", text_at(table, row, "finding"));
    fprintf(out, "(%zu more%s; `explain full` shows them)\n", table->total_rows - first, kinds);
}

void prose_write(FILE *out, const struct table *table)
{
    scoped_free char *heading = format_heading(table);
    scoped_free char *footing = format_footing(table);
    size_t lines = count_lines(heading) + count_lines(footing), row = 0;
    fputs(heading, out);
    for (; row < table_rows(table); row++) {
        scoped_free char *finding = format_finding(table, row);
        lines += count_lines(finding);
        if (lines + (row + 1 < table->total_rows) > HEIGHT && !table->full)
            break;
        fputs(finding, out);
    }
    if (row < table->total_rows)
        write_rest(out, table, row);
    fputs(footing, out);
}
