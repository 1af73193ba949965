#include "tui/panels/panel.h"

#include "base/clock.h"
#include "tui/panels/panel_job.h"

#include <string.h>

// A command that refreshes by itself rests this many times as long as it took.
#define REST_FACTOR 4

struct panel *panel_create(const struct panel_kind *kind, struct target *target, word_list *words)
{
    struct panel *panel = xcalloc(1, sizeof *panel);
    *panel = (struct panel){.kind = kind,
                            .target = target,
                            .words = *words,
                            .state = xcalloc(1, kind->state_size),
                            .asked = kind->refresh != REFRESH_ON_REQUEST};
    *words = (word_list){0};
    return panel;
}

static void discard_detail(const struct panel *panel, void *detail)
{
    if (detail)
        (panel->kind->discard_detail ?: free)(detail);
}

void panel_close(struct panel *panel)
{
    panel->closed = true;
    if (panel->job) {
        jobs_cancel(&panel->job->job);
        return;
    }
    if (panel->kind->state_deinit)
        panel->kind->state_deinit(panel->state);
    discard_detail(panel, panel->detail);
    listing_destroy(panel->listing);
    answer_destroy(panel->answer, panel->kind);
    words_deinit(&panel->words);
    vec_deinit(&panel->columns);
    free(panel->state);
    free(panel->failure);
    free(panel->filter);
    free(panel);
}

size_t panel_rows(const struct panel *panel)
{
    return panel->listing ? table_rows(&panel->listing->table) : 0;
}

bool panel_is_settled(const struct panel *panel)
{
    return !panel->unarranged && !(panel->job && panel->job->rearranges);
}

static bool asks_for_reversed(const word_list *words)
{
    size_t used = 0;
    struct error err;
    struct query query = {0};
    scoped_table struct table notes = {0};
    const struct command *command = command_find(words->items, words->count, &used, &err);
    if (!command)
        return false;
    struct vocabulary vocabulary = command_vocabulary(command);
    used = MIN(used + command_own_words(command, words->items + used, words->count - used), words->count);
    return query_parse(&query, words->items + used, words->count - used, &vocabulary, &notes, &err) &&
           query.reversed;
}

static size_t sparse_columns_shown(const struct table *table)
{
    size_t count = 0;
    vec_each (column, &table->columns)
        count += (*column)->sparse && table_shows(table, *column);
    return count;
}

static void accept_rows(struct panel *panel, struct panel_job *job)
{
    // The heading's arrow and the sorting keys start from the order that the command gave.
    if (job->first && panel->kind->command && job->listing->table.order && asks_for_reversed(&panel->words)) {
        panel->order = job->listing->table.order;
        panel->reversed = true;
    }
    if (job->listing != panel->listing) {
        if (panel->listing &&
            sparse_columns_shown(&panel->listing->table) != sparse_columns_shown(&job->listing->table))
            panel->columns.count = 0;
        listing_destroy(panel->listing);
        panel->listing = job->listing;
        place_follow(&panel->place, panel->listing);
    }
    if (job->answer != panel->answer) {
        if (panel->answer && panel->answer->table.columns.count != job->answer->table.columns.count)
            panel->columns.count = 0;
        answer_destroy(panel->answer, panel->kind);
        panel->answer = job->answer;
        panel->detail_state = MIN(panel->detail_state, DETAIL_QUICK);
        free(TAKE(panel->failure));
    }
    map_each (entry, &job->ready) {
        free(map_get(&panel->listing->ready, entry->key));
        map_put(&panel->listing->ready, entry->key, TAKE(entry->value));
    }
}

static void accept_detail(struct panel *panel, struct panel_job *job)
{
    discard_detail(panel, panel->detail);
    panel->detail = TAKE(job->detail);
    panel->detail_identity = job->place.identity;
    panel->detail_state = job->thorough || !panel->kind->describe_twice ? DETAIL_WHOLE : DETAIL_QUICK;
}

char *pause_question(const struct error *err)
{
    return xasprintf("%s. Press y to allow it this once", err->cause);
}

// The rows that are there stay: after a process has ended they are all there is.
static void reject(struct panel *panel, struct panel_job *job)
{
    if (job->listing != panel->listing)
        listing_destroy(job->listing);
    if (job->answer != panel->answer)
        answer_destroy(job->answer, panel->kind);
    if (job->superseded)
        return;
    panel->asks_to_pause = !job->job.cancelled && job->err.kind == ERROR_PAUSE;
    panel->halted = job->job.cancelled || panel->asks_to_pause;
    panel->unarranged |= job->rearranges;
    free(panel->failure);
    panel->failure = panel->asks_to_pause
                         ? pause_question(&job->err)
                         : xstrdup(panel->halted ? "cancelled; u starts again" : error_text(&job->err).text);
}

static void done(struct job *base)
{
    struct panel_job *job = (struct panel_job *)base;
    struct panel *panel = job->panel;
    panel->job = NULL;
    if (!base->ran || base->cancelled || job->err.kind != ERROR_NONE)
        reject(panel, job);
    else if (job->task == TASK_DESCRIBE)
        accept_detail(panel, job);
    else
        accept_rows(panel, job);
    if (job->task == TASK_FETCH || job->task == TASK_DESCRIBE)
        panel->due_ms = MAX(panel->due_ms, clock_now_ms() + base->took_ms * REST_FACTOR * !job->first);
    discard_detail(panel, job->detail);
    sparks_deinit(&job->ready);
    free((char *)job->query.matching);
    free(job);
    if (panel->closed)
        panel_close(panel);
}

static bool has_detail(const struct panel *panel)
{
    return panel->detail_state != DETAIL_NONE && panel->detail_identity == panel->place.identity;
}

static void send(struct panel *panel, enum panel_task task)
{
    panel->job = xcalloc(1, sizeof *panel->job);
    *panel->job = (struct panel_job){
        .job = {.run = panel_job_run,
                .done = done,
                .target = panel->target,
                .what = panel->kind->command ? panel->words.items[0] : "working"},
        .task = task,
        .panel = panel,
        .kind = panel->kind,
        .words = &panel->words,
        .query = {.limit = QUERY_ALL,
                  .packed = true,
                  .order = panel->order,
                  .reversed = panel->reversed,
                  .matching = panel->filter ? xstrdup(panel->filter) : NULL},
        .place = panel->place,
        .thorough = task == TASK_DESCRIBE && has_detail(panel),
        .rearranges = panel->unarranged,
        .any_pause = panel->may_pause,
        .first = !panel->listing,
        .answer = panel->answer,
        .listing = panel->listing,
    };
    if (task == TASK_FETCH)
        panel->asked = panel->stale = panel->asks_to_pause = panel->may_pause = false;
    panel->unarranged &= task > TASK_ARRANGE;
    jobs_send(&panel->job->job);
}

static bool is_prepared(const struct panel *panel)
{
    size_t end = MIN(panel_rows(panel), panel->place.top + MAX(1, panel->place.height));
    for (size_t row = panel->place.top; row < end; row++)
        if (!map_get(&panel->listing->ready, row))
            return false;
    return true;
}

void panel_update(struct panel *panel, bool frozen)
{
    struct panel_job *job = panel->job;
    if (job && job->task == TASK_DESCRIBE && job->place.identity != panel->place.identity)
        job->superseded |= jobs_cancel(&job->job);
    if (job || panel->halted)
        return;
    bool rearrange = panel->answer && panel->unarranged;
    bool describe = panel->kind->describe && panel_rows(panel) &&
                    !(has_detail(panel) && panel->detail_state == DETAIL_WHOLE);
    bool awaited = rearrange || !is_prepared(panel) || describe; // by the user, so it goes before a refresh
    if (panel->asked || (!awaited && panel->stale && !frozen && clock_now_ms() >= panel->due_ms))
        send(panel, TASK_FETCH);
    else if (awaited)
        send(panel, rearrange ? TASK_ARRANGE : !is_prepared(panel) ? TASK_PREPARE : TASK_DESCRIBE);
}

void panel_refresh(struct panel *panel)
{
    panel->asked = true;
    panel->halted = false;
}

static void rearrange(struct panel *panel)
{
    panel->unarranged = true;
    panel->halted = false;
}

void panel_set_filter(struct panel *panel, const char *text)
{
    if (strcmp(text, panel->filter ?: "") == 0)
        return;
    free(panel->filter);
    panel->filter = *text ? xstrdup(text) : NULL;
    if (*text)
        panel->place = (struct place){.height = panel->place.height};
    rearrange(panel);
    if (panel->kind->draw_body && panel->kind->refresh != REFRESH_ON_REQUEST)
        panel_refresh(panel);
}

void panel_sort(struct panel *panel, const struct column *order, bool reversed)
{
    panel->order = order;
    panel->reversed = reversed;
    rearrange(panel);
}

void panel_move(struct panel *panel, long rows)
{
    struct place *place = &panel->place;
    if (!panel_rows(panel))
        return;
    place->selected = (size_t)MAX(0, (long)place->selected + rows);
    place_settle(place, panel_rows(panel));
    place->identity = panel->listing->identities[place->selected];
    place->pinned = true;
}

struct draw_context panel_draw_context(const struct panel *panel)
{
    struct draw_context context = {.kind = panel->kind, .filter = panel->filter, .state = panel->state};
    if (!panel->listing)
        return context;
    context.table = &panel->listing->table;
    context.data = panel->answer->data;
    if (panel->kind->selected) {
        context.cells = panel->kind->selected(&context);
    } else if (panel->place.selected < panel_rows(panel)) {
        table_read_row(context.table, panel->place.selected, panel->listing->selected);
        context.cells = panel->listing->selected;
    }
    if (map_get(&panel->listing->ready, panel->place.selected))
        context.row = context.cells;
    if (context.row && panel->detail_identity == panel->place.identity)
        context.detail = panel->detail;
    return context;
}
