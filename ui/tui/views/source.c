#include "tui/views/source.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

#define SOURCE_BYTES_MAX (16 * MIB)
#define LINES_AROUND 30U
#define LINE_BYTES_MAX 400
#define TAB_COLUMNS 4

static char *without_tabs(const char *text, size_t length)
{
    char *line = xcalloc(length + 1, TAB_COLUMNS), *out = line;
    for (const char *in = text; in < text + length; in++) {
        if (*in == '\t')
            out = mempcpy(out, "    ", TAB_COLUMNS - (size_t)(out - line) % TAB_COLUMNS);
        else if (*in != '\r')
            *out++ = *in;
    }
    return line;
}

void excerpt_cut(struct excerpt *excerpt, const char *text, unsigned line)
{
    *excerpt = (struct excerpt){.first_line = MAX(line, LINES_AROUND + 1) - LINES_AROUND};
    for (uint64_t number = 1; *text && number <= (uint64_t)line + LINES_AROUND; number++) {
        size_t length = strcspn(text, "\n");
        if (number >= excerpt->first_line)
            vec_push(&excerpt->lines, without_tabs(text, MIN(length, LINE_BYTES_MAX)));
        text += length + (text[length] != '\0');
    }
}

static int open_source(const struct target *target, const struct frame *frame)
{
    if (frame->script &&
        *frame->file != '/') { // relative to the process's working directory, not the inspector's
        scoped_free char *path = xasprintf("cwd/%s", frame->file);
        scoped_close int found =
            target_can(target, TARGET_LIVE) ? process_open_file(&target->process, path, O_PATH) : -1;
        return file_reopen_regular(found);
    }
    int fd = target_can(target, TARGET_LIVE) && *frame->file == '/'
                 ? process_open_path(&target->process, frame->file)
                 : -1;
    return fd >= 0 ? fd : file_open_regular(frame->file);
}

void excerpt_init(struct excerpt *excerpt, const struct target *target, const struct frame *frame)
{
    *excerpt = (struct excerpt){0};
    if (!frame->file || !frame->line)
        return;
    scoped_close int fd = open_source(target, frame);
    scoped_free char *text = fd >= 0 ? file_read(fd, SOURCE_BYTES_MAX, NULL) : NULL;
    if (text)
        excerpt_cut(excerpt, text, frame->line);
}

void excerpt_deinit(struct excerpt *excerpt)
{
    vec_each (line, &excerpt->lines)
        free(*line);
    vec_deinit(&excerpt->lines);
}

// The indentation that the lines share, which a narrow pane cannot spare.
static size_t margin_of(char *const *lines, int count)
{
    size_t margin = SIZE_MAX;
    for (int i = 0; i < count; i++)
        if (lines[i][strspn(lines[i], " ")])
            margin = MIN(margin, strspn(lines[i], " "));
    return margin;
}

static void draw_lines(struct area area, const struct excerpt *excerpt, unsigned marked)
{
    int count = MIN((int)excerpt->lines.count, area.height);
    int first =
        MAX(0, MIN((int)(marked - excerpt->first_line) - count / 2, (int)excerpt->lines.count - count));
    int digits = snprintf(NULL, 0, "%u", excerpt->first_line + (unsigned)(first + count));
    size_t margin = margin_of(excerpt->lines.items + first, count);
    for (int i = 0; i < count; i++) {
        unsigned number = excerpt->first_line + (unsigned)(first + i);
        const char *line = excerpt->lines.items[first + i];
        struct pen pen = pen_at(area, i);
        pen_print(&pen, number == marked ? STYLE_WARN : STYLE_FAINT, "%s%*u  ", number == marked ? ">" : " ",
                  digits, number);
        pen_print(&pen, number == marked ? STYLE_STRONG : STYLE_PLAIN, "%s",
                  line + MIN(margin, strlen(line)));
    }
}

void excerpt_draw(struct area area, const struct excerpt *excerpt, const struct frame *frame)
{
    area = draw_pane(area, frame->file ? text_basename(frame->file) : "source");
    if (excerpt && frame->line && frame->line - excerpt->first_line < excerpt->lines.count) {
        draw_lines(area, excerpt, frame->line);
        return;
    }
    scoped_free char *why = frame->file ? xasprintf("cannot read line %u of %s", frame->line, frame->file)
                                        : xasprintf("no line numbers for %s; install its debug symbols",
                                                    frame->module ?: "this code");
    area_take_left(&area, 1);
    if (excerpt)
        draw_paragraph(area, STYLE_FAINT, why);
}
