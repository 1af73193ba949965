// The screen over an inspection: it follows one target at a time.
#include "tui/tui.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "tui/inspecting_keys.h"

#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>

#define OVERVIEW_EVERY_MS 500 // a target's end, or a change made over HTTP, comes without a tick
#define FIGURES_ROWS 5

struct overview_job {
    struct job job;
    uintptr_t wanted;
    bool controlled;
    struct overview overview;
};

static struct {
    struct inspection *inspection; // the core's
    struct overview overview;
    bool fetching;
    bool opens_on_findings; // a master's own sites say little
    uint64_t fetched_ms;
    char *early_notices; // from before the screen opened
} tui;

static void overview_job_run(struct job *job)
{
    struct overview_job *request = (struct overview_job *)job;
    overview_init(&request->overview, tui.inspection, request->wanted);
}

static void change_target(const struct overview *overview)
{
    const struct view *front = screen.tabs.count ? screen.tabs.items[screen.current].view : NULL;
    tabs_close_all();
    tabs_set(&front, front != NULL);
    screen.target = overview->target;
    screen.pid = overview->snapshot.pid;
    screen.saved = overview->saved;
    screen.frozen = false;
    if (overview->refusal)
        screen_say(STYLE_BAD, "not traced: %s", overview->refusal);
    else if (tui.early_notices)
        screen_say(STYLE_WARN, "%s", tui.early_notices);
    free(TAKE(tui.early_notices));
}

static void accept(struct overview *overview, bool controlled)
{
    const struct snapshot *before = &tui.overview.snapshot;
    if (overview->target != screen.target)
        change_target(overview);
    else if (controlled || overview->snapshot.time_ms != before->time_ms ||
             strcmp(overview->snapshot.ended, before->ended) != 0)
        tabs_age(controlled);
    screen.running = overview->live && !overview->left && !*overview->snapshot.ended;
    screen.has_sites = overview->snapshot.stats.allocs || overview->snapshot.stats.mmap_bytes;
    screen.has_scripts = word_in(overview->snapshot.runtime, "python ruby perl");
    screen.has_managed_heap = overview->managed;
    if (screen.frozen)
        overview->gauges = tui.overview.gauges;
    tabs_set(overview->views.items, overview->views.count);
    overview_deinit(&tui.overview);
    tui.overview = *overview;
    if (tui.opens_on_findings)
        tabs_show_command("findings", NULL);
    tui.opens_on_findings = false;
    if (screen.wanted_command && (uintptr_t)screen.target == screen.wanted) {
        tabs_show_command(screen.wanted_command, screen.wanted_filter);
        free(TAKE(screen.wanted_command));
        free(TAKE(screen.wanted_filter));
    }
}

static void overview_job_done(struct job *job)
{
    scoped_free struct overview_job *request = (struct overview_job *)job;
    tui.fetching = false;
    if (job->ran)
        accept(&request->overview, request->controlled);
}

static void update(bool ticked)
{
    screen.overview_due |=
        ticked || screen.controlled || clock_now_ms() - tui.fetched_ms >= OVERVIEW_EVERY_MS;
    if (tui.fetching || !screen.overview_due)
        return;
    struct overview_job *request = xcalloc(1, sizeof *request);
    *request =
        (struct overview_job){.job = {.run = overview_job_run, .done = overview_job_done, .what = "working"},
                              .wanted = screen.wanted,
                              .controlled = screen.controlled};
    tui.fetching = true;
    screen.overview_due = screen.controlled = false;
    tui.fetched_ms = clock_now_ms();
    jobs_send(&request->job);
}

// A sum over the family holds stacks of every target.
static bool shows_sum(void)
{
    vec_each (panel, &screen.trail)
        vec_each (word, &(*panel)->words)
            if (word_in(*word, "sum"))
                return true;
    return false;
}

static void forget(struct target *target)
{
    if (shows_sum()) {
        screen_say(STYLE_WARN, "closed the sum: one of its processes has gone");
        tabs_show(screen.current);
    }
    if (target != screen.target)
        return;
    screen_say(STYLE_WARN, "pid %d has gone", screen.pid);
    change_target(&(struct overview){0});
    tabs_close_all();
    screen_follow(0);
}

static void draw_header(struct area *area)
{
    overview_draw(area_take_top(area, 2), &tui.overview, screen.frozen);
    tabs_draw(area_take_top(area, 1));
}

static void add_keys(key_groups *groups)
{
    inspecting_add_keys(groups, &tui.overview);
}

// A line that wraps would tear the table apart.
static void write_cut(struct console_output *output, const struct table *table)
{
    struct winsize size = {.ws_col = USHRT_MAX};
    struct buffer buffer;
    ioctl(fileno(output->file), TIOCGWINSZ, &size);
    write_text(buffer_open(&buffer), table);
    scoped_free char *text = buffer_finish(&buffer);
    fputs(output->used ? "\n" : "", output->file);
    for (char *rest = text, *line; *(line = strsep(&rest, "\n")) && rest;)
        fprintf(output->file, "%.*s\n", (int)text_fit(line, size.ws_col ?: USHRT_MAX), line);
    if (table->estimated || table->incomplete)
        fprintf(output->file, "(%s)\n", table->incomplete ? "incomplete" : "estimated");
    output->used = true;
}

// The screen is gone once it closes, and with the agent so are the figures.
static void leave_figures(struct inspection *inspection, struct console_output *output)
{
    const char *lines[] = {inspection->targets.count > 1 ? "sites sum" : "sites", "holders last"};
    progress_resume();
    for (size_t i = 0; i < COUNT_OF(lines) && inspection->targets.count; i++) {
        scoped_table struct table table = {0};
        struct command_options options = {.default_limit = FIGURES_ROWS, .stale = true};
        if (!command_run_line(inspection, lines[i], options, &table, ERROR_LOGGED) || !table_rows(&table))
            continue;
        table.total_rows = table_rows(&table);
        write_cut(output, &table);
    }
}

static bool run(struct inspection *inspection, struct console_output *output, struct error *err)
{
    static const struct screen_mode mode = {
        .update = update, .draw_header = draw_header, .add_keys = add_keys, .forget = forget};
    tui.inspection = inspection;
    recent_start(inspection);
    tui.opens_on_findings = inspection->options.family && inspection->targets.count > 1;
    bool ok = screen_run(inspection, &mode, err);
    overview_deinit(&tui.overview);
    if (ok && !console_signal() && !inspection->options.path)
        leave_figures(inspection, output);
    return ok;
}

static void repeat(const char *notice)
{
    text_append(&tui.early_notices, "%s%s", tui.early_notices ? "; " : "", notice);
}

const struct frontend tui_frontend = {.run = run, .repeat = repeat};
