#include "tui/sheet.h"

#include "base/clock.h"
#include "tui/sheet_job.h"

#include <string.h>

// A command that refreshes by itself rests this many times as long as it took.
#define REST_FACTOR 4

struct sheet *sheet_create(const struct sheet_kind *kind, struct target *target, word_list *words)
{
    struct sheet *sheet = xcalloc(1, sizeof *sheet);
    *sheet = (struct sheet){.kind = kind,
                            .target = target,
                            .words = *words,
                            .state = xcalloc(1, kind->state_size),
                            .asked = kind->refresh != REFRESH_ON_REQUEST};
    *words = (word_list){0};
    return sheet;
}

static void discard_detail(const struct sheet *sheet, void *detail)
{
    if (detail)
        (sheet->kind->discard_detail ?: free)(detail);
}

void sheet_close(struct sheet *sheet)
{
    sheet->closed = true;
    if (sheet->job) {
        jobs_cancel(&sheet->job->job);
        return;
    }
    if (sheet->kind->state_deinit)
        sheet->kind->state_deinit(sheet->state);
    discard_detail(sheet, sheet->detail);
    listing_destroy(sheet->listing);
    answer_destroy(sheet->answer, sheet->kind);
    words_deinit(&sheet->words);
    vec_deinit(&sheet->columns);
    free(sheet->state);
    free(sheet->failure);
    free(sheet->filter);
    free(sheet);
}

size_t sheet_rows(const struct sheet *sheet)
{
    return sheet->listing ? table_rows(&sheet->listing->table) : 0;
}

bool sheet_is_settled(const struct sheet *sheet)
{
    return !sheet->unarranged && !(sheet->job && sheet->job->rearranges);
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
    return query_parse(&query, words->items + used, words->count - used, &vocabulary, &notes, &err) &&
           query.reversed;
}

static void accept_rows(struct sheet *sheet, struct sheet_job *job)
{
    // The heading's arrow and the sorting keys start from the order that the command gave.
    if (job->first && sheet->kind->command && job->listing->table.order && asks_for_reversed(&sheet->words)) {
        sheet->order = job->listing->table.order;
        sheet->reversed = true;
    }
    if (job->listing != sheet->listing) {
        listing_destroy(sheet->listing);
        sheet->listing = job->listing;
        place_follow(&sheet->place, sheet->listing);
    }
    if (job->answer != sheet->answer) {
        if (sheet->answer && sheet->answer->table.columns.count != job->answer->table.columns.count)
            sheet->columns.count = 0;
        answer_destroy(sheet->answer, sheet->kind);
        sheet->answer = job->answer;
        sheet->detail_state = MIN(sheet->detail_state, DETAIL_QUICK);
        free(TAKE(sheet->failure));
    }
    map_each (entry, &job->ready) {
        free(map_get(&sheet->listing->ready, entry->key));
        map_put(&sheet->listing->ready, entry->key, TAKE(entry->value));
    }
}

static void accept_detail(struct sheet *sheet, struct sheet_job *job)
{
    discard_detail(sheet, sheet->detail);
    sheet->detail = TAKE(job->detail);
    sheet->detail_identity = job->place.identity;
    sheet->detail_state = job->thorough || !sheet->kind->describe_twice ? DETAIL_WHOLE : DETAIL_QUICK;
}

char *pause_question(const struct error *err)
{
    return xasprintf("%.*s. Press y to allow it this once", (int)strcspn(err->message, ";"), err->message);
}

// The rows that are there stay: after a process has ended they are all there is.
static void reject(struct sheet *sheet, struct sheet_job *job)
{
    if (job->listing != sheet->listing)
        listing_destroy(job->listing);
    if (job->answer != sheet->answer)
        answer_destroy(job->answer, sheet->kind);
    if (job->superseded)
        return;
    sheet->asks_to_pause = !job->job.cancelled && job->err.kind == ERROR_PAUSE;
    sheet->halted = job->job.cancelled || sheet->asks_to_pause;
    sheet->unarranged |= job->rearranges;
    free(sheet->failure);
    sheet->failure = sheet->asks_to_pause
                         ? pause_question(&job->err)
                         : xstrdup(sheet->halted ? "cancelled; u starts again" : job->err.message);
}

static void done(struct job *base)
{
    struct sheet_job *job = (struct sheet_job *)base;
    struct sheet *sheet = job->sheet;
    sheet->job = NULL;
    if (!base->ran || base->cancelled || *job->err.message)
        reject(sheet, job);
    else if (job->task == TASK_DESCRIBE)
        accept_detail(sheet, job);
    else
        accept_rows(sheet, job);
    if (job->task == TASK_FETCH || job->task == TASK_DESCRIBE)
        sheet->due_ms = MAX(sheet->due_ms, clock_now_ms() + base->took_ms * REST_FACTOR * !job->first);
    discard_detail(sheet, job->detail);
    sparks_deinit(&job->ready);
    free((char *)job->query.matching);
    free(job);
    if (sheet->closed)
        sheet_close(sheet);
}

static bool has_detail(const struct sheet *sheet)
{
    return sheet->detail_state != DETAIL_NONE && sheet->detail_identity == sheet->place.identity;
}

static void send(struct sheet *sheet, enum sheet_task task)
{
    sheet->job = xcalloc(1, sizeof *sheet->job);
    *sheet->job = (struct sheet_job){
        .job = {.run = sheet_job_run,
                .done = done,
                .target = sheet->target,
                .what = sheet->kind->command ? sheet->words.items[0] : "working"},
        .task = task,
        .sheet = sheet,
        .kind = sheet->kind,
        .words = &sheet->words,
        .query = {.limit = QUERY_ALL,
                  .order = sheet->order,
                  .reversed = sheet->reversed,
                  .matching = sheet->filter ? xstrdup(sheet->filter) : NULL},
        .place = sheet->place,
        .thorough = task == TASK_DESCRIBE && has_detail(sheet),
        .rearranges = sheet->unarranged,
        .any_pause = sheet->may_pause,
        .first = !sheet->listing,
        .answer = sheet->answer,
        .listing = sheet->listing,
    };
    if (task == TASK_FETCH)
        sheet->asked = sheet->stale = sheet->asks_to_pause = sheet->may_pause = false;
    sheet->unarranged &= task > TASK_ARRANGE;
    jobs_send(&sheet->job->job);
}

static bool is_prepared(const struct sheet *sheet)
{
    size_t end = MIN(sheet_rows(sheet), sheet->place.top + MAX(1, sheet->place.height));
    for (size_t row = sheet->place.top; row < end; row++)
        if (!map_get(&sheet->listing->ready, row))
            return false;
    return true;
}

void sheet_update(struct sheet *sheet, bool frozen)
{
    struct sheet_job *job = sheet->job;
    if (job && job->task == TASK_DESCRIBE && job->place.identity != sheet->place.identity)
        job->superseded |= jobs_cancel(&job->job);
    if (job || sheet->halted)
        return;
    bool rearrange = sheet->answer && sheet->unarranged;
    bool describe = sheet->kind->describe && sheet_rows(sheet) &&
                    !(has_detail(sheet) && sheet->detail_state == DETAIL_WHOLE);
    bool awaited = rearrange || !is_prepared(sheet) || describe; // by the user, so it goes before a refresh
    if (sheet->asked || (!awaited && sheet->stale && !frozen && clock_now_ms() >= sheet->due_ms))
        send(sheet, TASK_FETCH);
    else if (awaited)
        send(sheet, rearrange ? TASK_ARRANGE : !is_prepared(sheet) ? TASK_PREPARE : TASK_DESCRIBE);
}

void sheet_refresh(struct sheet *sheet)
{
    sheet->asked = true;
    sheet->halted = false;
}

static void rearrange(struct sheet *sheet)
{
    sheet->unarranged = true;
    sheet->halted = false;
}

void sheet_set_filter(struct sheet *sheet, const char *text)
{
    if (strcmp(text, sheet->filter ?: "") == 0)
        return;
    free(sheet->filter);
    sheet->filter = *text ? xstrdup(text) : NULL;
    if (*text)
        sheet->place = (struct place){.height = sheet->place.height};
    rearrange(sheet);
    if (sheet->kind->draw_body && sheet->kind->refresh != REFRESH_ON_REQUEST)
        sheet_refresh(sheet);
}

void sheet_sort(struct sheet *sheet, const struct column *order, bool reversed)
{
    sheet->order = order;
    sheet->reversed = reversed;
    rearrange(sheet);
}

void sheet_move(struct sheet *sheet, long rows)
{
    struct place *place = &sheet->place;
    if (!sheet_rows(sheet))
        return;
    place->selected = (size_t)MAX(0, (long)place->selected + rows);
    place_settle(place, sheet_rows(sheet));
    place->identity = sheet->listing->identities[place->selected];
    place->pinned = true;
}

struct scene sheet_scene(const struct sheet *sheet)
{
    struct scene scene = {.kind = sheet->kind, .filter = sheet->filter, .state = sheet->state};
    if (!sheet->listing)
        return scene;
    scene.table = &sheet->listing->table;
    scene.data = sheet->answer->data;
    if (sheet->place.selected < sheet_rows(sheet))
        scene.cells = table_row(scene.table, sheet->place.selected);
    if (map_get(&sheet->listing->ready, sheet->place.selected))
        scene.row = scene.cells;
    if (scene.row && sheet->detail_identity == sheet->place.identity)
        scene.detail = sheet->detail;
    return scene;
}
