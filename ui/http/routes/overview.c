// GET /PID/: one process on one page.
#include "commands/explain/explain.h"
#include "http/commands.h"
#include "http/page.h"
#include "http/router.h"
#include "http/routes/chart.h"

#include <string.h>

static void write_stats(struct exchange *exchange, const struct table *summary)
{
    page_print(exchange, "<dl>");
    for (size_t i = 0; table_rows(summary) && i < summary->columns.count; i++) {
        const struct column *column = summary->columns.items[i];
        union cell cell = table_row(summary, 0)[i];
        scoped_free char *text = cell_format(column->type, cell);
        if (cell_is_known(column->type, cell))
            page_print(exchange, "<div title=\"%t\"><dt>%t<dd>%t</div>\n", column->help, column->title, text);
    }
    page_print(exchange, "</dl>\n");
}

static void write_rows(struct exchange *exchange, const struct table *table)
{
    page_table(exchange, table, NULL);
}

// With a `name`, it has a heading that links the whole report.
static void write_section(struct exchange *exchange, const char *name, const char *line,
                          void (*write)(struct exchange *exchange, const struct table *table))
{
    scoped_table struct table table = {0};
    struct error err;
    if (name)
        page_print(exchange, "<h2><a href=\"/%d/%u%?\">%t</a></h2>\n", exchange->target->snapshot.pid, name,
                   name);
    if (commands_report(exchange, line, &table, &err))
        write(exchange, &table);
    else
        page_print(exchange, "<p class=note>%t</p>\n", error_text(&err).text);
}

static void write_diagnosis(struct exchange *exchange)
{
    scoped_table struct table table = {0};
    struct diagnosis_terms terms = diagnosis_terms_unasked(exchange->target);
    explain_fill(&table, exchange->inspection, &terms);
    page_table(exchange, &table, NULL);
}

static void write_state(struct exchange *exchange)
{
    const struct snapshot *snapshot = &exchange->target->snapshot;
    page_print(exchange, "<p class=row><span>%t</span>",
               *snapshot->ended    ? snapshot->ended
               : snapshot->tracing ? "tracing"
                                   : "not traced");
    if (snapshot->counted)
        page_print(exchange, "<span>%t</span><span>depth %d</span><span>%t</span>", snapshot->allocator,
                   (int)snapshot->depth, snapshot->stats.estimated ? "sampled" : "exact");
    page_print(exchange,
               exchange_parameter(exchange, "refresh")
                   ? "<a href=\"/%d/%?\">stop refreshing</a></p>\n"
                   : "<a href=\"/%d/?refresh=on%&\">refresh every 5 s</a></p>\n",
               snapshot->pid);
}

static void write_forms(struct exchange *exchange, const char *title, unsigned with, unsigned without)
{
    scoped_vec command_list all = {0};
    commands_list(&all);
    page_print(exchange, "<h2>%t</h2>\n<div class=row>\n", title);
    vec_each (command, &all) {
        unsigned flags = (*command)->flags;
        if (!(flags & (LOCAL | without)) && (with ? flags & with : (*command)->min_args))
            page_command(exchange, *command);
    }
    page_print(exchange, "</div>\n");
}

static void write_downloads(struct exchange *exchange)
{
    static const char *const paths[] = {"export/pprof", "export/folded", "sites?format=csv",
                                        "sites?format=json", "metrics"};
    page_print(exchange, "<h2>for other tools</h2>\n<div class=row>\n");
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        page_print(exchange,
                   strchr(paths[i], '?') ? "<a href=\"/%d/%t%&\">%t</a>\n" : "<a href=\"/%d/%t%?\">%t</a>\n",
                   exchange->target->snapshot.pid, paths[i], paths[i]);
    page_print(exchange, "</div>\n");
}

static void write_saved(struct exchange *exchange)
{
    write_diagnosis(exchange);
    write_section(exchange, NULL, "status", write_stats);
    write_section(exchange, "maps", "maps 10", write_rows);
    write_forms(exchange, "reports", PAUSES, CONTROLS | OVER_TIME);
    write_forms(exchange, "look up", 0, CONTROLS | PAUSES | NEEDS_COUNTS);
}

static void answer_overview(struct exchange *exchange, const char *rest)
{
    (void)rest;
    if (exchange->media != MEDIA_HTML) {
        commands_answer(exchange, "summary");
        return;
    }
    target_sample(exchange->target);
    page_begin(exchange, MHD_HTTP_OK, "overview");
    if (target_can(exchange->target, TARGET_SAVED)) {
        write_saved(exchange);
        page_end(exchange);
        return;
    }
    write_state(exchange);
    write_diagnosis(exchange);
    write_section(exchange, NULL, "summary", write_stats);
    page_print(exchange, "<div class=row>\n");
    chart_history(exchange, SUBJECT_RSS, "RSS");
    if (exchange->target->snapshot.counted)
        chart_history(exchange, SUBJECT_HEAP, "Live heap");
    if (verdicts_has_runtime_heap(exchange->target))
        chart_history(exchange, SUBJECT_RUNTIME_HEAP, "Runtime heap");
    chart_history(exchange, SUBJECT_VSZ, "VSZ");
    page_print(exchange, "</div>\n");
    write_section(exchange, "sites", "sites 10", write_rows);
    write_section(exchange, "trend", "trend 8", write_rows);
    write_section(exchange, "sharing", "sharing 8 by mapped_bytes", chart_sharing);
    write_forms(exchange, "controls", CONTROLS, 0);
    write_forms(exchange, "reports that stop the process for a moment", PAUSES, CONTROLS);
    write_forms(exchange, "look up", 0, CONTROLS | PAUSES);
    write_downloads(exchange);
    page_end(exchange);
}

static const struct route overview_route = {.path = "", .scope = AT_PROCESS, .answer = answer_overview};
REGISTER(routes, overview_route);
