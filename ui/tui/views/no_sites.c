#include "tui/views/no_sites.h"

#include "analysis/explain/diagnosis.h"
#include "base/units.h"
#include "tui/screen.h"

#include <string.h>

#define QUIET_MS 1000 // a process that allocates has sites by then, and is spared the reading
#define ROWS_MAX 5
#define NAME_COLUMNS 28
#define BAR_COLUMNS 24

struct share {
    char name[128];
    double bytes;
};

struct whereabouts {
    double rss_bytes;
    struct share parts[ROWS_MAX], holders[ROWS_MAX]; // the largest first
};

static void offer(struct share shares[ROWS_MAX], const char *name, double bytes)
{
    size_t at = 0;
    while (at < ROWS_MAX && shares[at].bytes >= bytes)
        at++;
    if (at == ROWS_MAX)
        return;
    memmove(shares + at + 1, shares + at, (ROWS_MAX - at - 1) * sizeof *shares);
    snprintf(shares[at].name, sizeof shares[at].name, "%s", name);
    shares[at].bytes = bytes;
}

static void offer_survey(struct whereabouts *where, const struct survey *survey)
{
    where->rss_bytes = (double)survey->rss_bytes;
    for (enum part part = 0; part < PARTS; part++)
        if (part != PART_AGENT)
            offer(where->parts, part_names[part], (double)survey->split.parts.bytes[part]);
    vec_each (row, survey->has_runtime ? &survey->runtime.rows : &survey->native.rows)
        if (row->parent == NO_HOLDER && row->retained_bytes > survey->rss_bytes / 100)
            offer(where->holders, row->name, (double)row->retained_bytes);
}

void *no_sites_fetch(const struct fetch_context *context)
{
    struct target *target = context->target;
    if (table_rows(context->table) || !target_can(target, TARGET_STOPPABLE))
        return NULL;
    struct diagnosis_terms terms = diagnosis_terms_unasked(target);
    const struct surveys *surveys = surveys_of(target);
    if (!surveys->count && target->snapshot.elapsed_ms >= QUIET_MS &&
        target->snapshot.rss_bytes <= terms.rss_max_bytes)
        surveys_add(target, terms.walk);
    struct whereabouts *where = xcalloc(1, sizeof *where);
    if (surveys->count && surveys->taken[surveys->count - 1].has_split) {
        offer_survey(where, &surveys->taken[surveys->count - 1]);
        return where;
    }
    const struct residency *residency = &target->residency;
    where->rss_bytes = (double)residency->rss_bytes;
    offer(where->parts, "heap and other anonymous",
          (double)(residency->rss_bytes - residency->file_bytes - residency->shmem_bytes));
    offer(where->parts, part_names[PART_FILES], (double)residency->file_bytes);
    offer(where->parts, part_names[PART_SHARED], (double)residency->shmem_bytes);
    return where;
}

static void draw_shares(struct area *area, const char *title, const struct share shares[ROWS_MAX],
                        double whole)
{
    if (!shares->bytes)
        return;
    struct pen pen = pen_at(area_take_top(area, 2), 1);
    pen_print(&pen, STYLE_STRONG, "%s", title);
    for (size_t i = 0; i < ROWS_MAX && shares[i].bytes > whole / 100; i++) {
        pen = pen_at(area_take_top(area, 1), 0);
        pen_right(&pen, STYLE_PLAIN, 7, format_size(shares[i].bytes).text);
        pen_print(&pen, STYLE_PLAIN, "  ");
        pen_bar(&pen, STYLE_ACCENT, MIN(BAR_COLUMNS, pen_room(&pen) - NAME_COLUMNS),
                MIN(1, shares[i].bytes / whole));
        pen_print(&pen, STYLE_PLAIN, "  %s", shares[i].name);
    }
}

void no_sites_draw(struct area area, const struct draw_context *context)
{
    const struct whereabouts *where = context->data;
    if (screen.has_sites) { // the header is ahead of this panel
        draw_paragraph(area, STYLE_FAINT, "Reading the first sites.");
        return;
    }
    area_take_top(&area, draw_paragraph(area, STYLE_PLAIN, context->kind->empty));
    if (!where)
        return;
    draw_shares(&area, "Where its memory already is (0 explains it)", where->parts, where->rss_bytes);
    draw_shares(&area, "What holds its heap (9 opens these)", where->holders, where->rss_bytes);
}
