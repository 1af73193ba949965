// The Explain view: the diagnosis, whose findings open the views that prove them.
#include "commands/explain/explain.h"
#include "commands/explain/summary.h"
#include "tui/screen.h"

#include "base/text.h"

#include <string.h>

#define LABEL_COLUMNS 15

struct member {
    pid_t pid;
    uintptr_t target;
};

struct diagnosed {
    const char *const *summary; // of the answer's table
    struct member members[];    // a pid of 0 ends them
};

static void *fetch(const struct fetch_context *context)
{
    struct table *table = context->table;
    const struct inspection *inspection = context->target->inspection;
    struct diagnosis_terms terms = diagnosis_terms_unasked(context->target);
    explain_fill(table, context->target->inspection, &terms);
    struct diagnosed *diagnosed =
        xcalloc(1, sizeof *diagnosed + (inspection->targets.count + 1) * sizeof(struct member));
    diagnosed->summary = table->summary.items;
    struct member *member = diagnosed->members;
    vec_each (target, &inspection->targets)
        *member++ = (struct member){(*target)->snapshot.pid, (uintptr_t)*target};
    return diagnosed;
}

static void draw_summary(struct area area, const struct draw_context *context)
{
    const char *const *summary = ((const struct diagnosed *)context->data)->summary;
    struct pen pen = pen_at(area, 0);
    pen_print(&pen, STYLE_STRONG, " %s", summary[SUMMARY_STATE]);
    pen_print(&pen, STYLE_FAINT, "  %s", summary[SUMMARY_COST]);
    pen = pen_at(area, 1);
    pen_print(&pen, STYLE_PLAIN, " %s", summary[SUMMARY_PARTS]);
}

static void draw_health(struct area area, const struct draw_context *context)
{
    draw_paragraph(area, STYLE_GOOD, ((const struct diagnosed *)context->data)->summary[SUMMARY_HEALTH]);
}

static void draw_field(struct area *area, const char *name, const char *text)
{
    if (!text)
        return;
    struct area lines = area_take_top(area, paragraph_lines(text, area->width - LABEL_COLUMNS));
    struct pen pen = pen_at(area_take_left(&lines, LABEL_COLUMNS), 0);
    pen_print(&pen, STYLE_FAINT, "%s", name);
    draw_paragraph(lines, STYLE_PLAIN, text);
}

static const char *text_at(const struct draw_context *context, const char *key)
{
    return cell_at(context->table, context->cells, key).text;
}

static void draw_finding(struct area area, const struct draw_context *context)
{
    area = draw_pane(area, "finding");
    if (!context->cells)
        return;
    area_take_left(&area, 1);
    const char *headline = text_at(context, "headline"), *kind = text_at(context, "finding");
    enum style style = word_in(kind, "oom growing lost")    ? STYLE_BAD
                       : word_in(kind, "spike unexplained") ? STYLE_WARN
                                                            : STYLE_STRONG;
    draw_paragraph(area_take_top(&area, paragraph_lines(headline, area.width)), style, headline);
    draw_field(&area, "allocated at", text_at(context, "location"));
    draw_field(&area, "called from", text_at(context, "caller"));
    draw_field(&area, "evidence", text_at(context, "evidence"));
    draw_field(&area, "Enter opens", text_at(context, "command"));
}

static void press_prove(const struct draw_context *context, int key)
{
    (void)key;
    if (!context->cells)
        return;
    const struct member *member = ((const struct diagnosed *)context->data)->members;
    while (member->pid && member->pid != cell_at(context->table, context->cells, "pid").number)
        member++;
    const char *command = text_at(context, "command");
    bool of_holder = text_starts(command, "holders 0x") && !text_ends(command, "native");
    if (strcmp(command, "trim") == 0) // a key never changes the process unasked
        command = "heap pinned";
    screen_jump(member->target,
                of_holder                            ? "holders"
                : text_starts(command, "sites full") ? "sites"
                                                     : command,
                of_holder ? text_at(context, "subject") : NULL);
}

static char *survey_now(struct target *target, int key)
{
    (void)key;
    SCOPED(diagnosis_deinit) struct diagnosis diagnosis;
    diagnosis_make(&diagnosis, target->inspection,
                   &(struct diagnosis_terms){
                       .only = diagnosis_scope(target), .force_survey = true, .keep_surveys = true});
    return NULL;
}

static const struct view_key keys[] = {
    {.key = '\n',
     .name = "Enter",
     .label = "proof",
     .help = "open the view that proves it",
     .press = press_prove},
    {.key = 'u',
     .label = "read",
     .help = "read the heap again; that may pause the process",
     .work = survey_now},
};

static const struct panel_kind findings = {
    .title = "findings",
    .refresh = REFRESH_ON_TICK,
    .identity = "finding subject",
    .columns = "subject finding bytes growth_bytes_per_s time_left_ms pid",
    KEYS(keys),
    .fetch = fetch,
    .banner_lines = 2,
    .draw_banner = draw_summary,
    .draw_empty = draw_health,
    .draw_detail = draw_finding,
};

static bool applies(struct target *target)
{
    return target->snapshot.pid;
}

static const struct view view = {
    .name = "Explain",
    .digit = 0,
    .help = "the diagnosis: what grows, and what holds the memory",
    .applies = applies,
    PANELS(&findings),
};
REGISTER(views, view);
