#include "tui/panels/panel_job.h"

#include "base/buffer.h"
#include "base/progress.h"
#include "export/format.h"

#include <string.h>

#define MARGIN_ROWS 4 // rows symbolized beyond those in view, so that an arrow key finds its row ready

static struct fetch_context fetch_context_of(struct panel_job *job, struct table *table)
{
    return (struct fetch_context){.target = job->job.target,
                                  .kind = job->kind,
                                  .words = job->words->items,
                                  .word_count = job->words->count,
                                  .filter = job->query.matching,
                                  .table = table,
                                  .data = job->answer->data,
                                  .thorough = job->thorough,
                                  .err = &job->err};
}

// A cell's text may belong to a snapshot, which may be freed before the screen draws it.
static void copy_text(struct table *table)
{
    for (size_t column = 0; !table->packed && column < table->columns.count; column++) {
        const char *original = NULL, *copy = NULL;
        for (size_t row = 0; table->columns.items[column]->type == COLUMN_TEXT && row < table_rows(table);
             row++) {
            union cell *cell = &table_row(table, row)[column];
            if (cell->text != original)
                copy = table_copy_text(table, original = cell->text);
            cell->text = copy;
        }
    }
}

// A report of one row reads best as batch mode prints it.
static void turn_into_lines(struct table *table)
{
    static const struct column line = {.key = "line", .title = "", .type = COLUMN_TEXT};
    struct buffer buffer;
    write_text(buffer_open(&buffer), table);
    scoped_free char *text = buffer_finish(&buffer);
    table->cells.count = table->columns.count = 0;
    table_add_columns(table, &line, 1);
    for (char *rest = text; rest && *rest;)
        TABLE_ROW(table, TEXT(table_copy_text(table, strsep(&rest, "\n"))));
}

static bool fetch(struct panel_job *job)
{
    const struct panel_kind *kind = job->kind;
    struct target *target = job->job.target;
    job->answer = xcalloc(1, sizeof *job->answer);
    struct table *table = &job->answer->table;
    struct fetch_context context = fetch_context_of(job, table);
    // Left to sample for itself, the command would look for forks, and might drop this very target.
    struct command_options options = {.default_limit = QUERY_ALL,
                                      .only = target,
                                      .stale = true,
                                      .any_pause = job->any_pause,
                                      .packed = true};
    if (kind->command && kind->refresh != REFRESH_ON_TICK)
        target_sample(target);
    if (kind->command &&
        !command_run(target->inspection, context.words, context.word_count, options, table, &job->err))
        return false;
    job->err = (struct error){0};
    if (kind->fetch)
        job->answer->data = kind->fetch(&context);
    if (table->record && !kind->draw_body && !kind->draw_banner && !kind->columns)
        turn_into_lines(table);
    copy_text(table);
    return job->err.kind == ERROR_NONE;
}

static bool identifies(const struct column *column, const char *keys)
{
    return keys
               ? word_in(column->key, keys)
               : column->type == COLUMN_ID || column->type == COLUMN_ADDRESS || column->type == COLUMN_TIME ||
                     column->type == COLUMN_TEXT || column->type == COLUMN_LOCATION;
}

// A target's stack is known by its address. Only one that the table made has to be symbolized.
static uint32_t *identities_of(const struct table *table, const char *keys, bool own_stacks)
{
    uint32_t *identities = xcalloc(table_rows(table), sizeof *identities);
    for (size_t i = 0; i < table->columns.count; i++) {
        enum column_type type = table->columns.items[i]->type;
        size_t rows = identifies(table->columns.items[i], keys) ? table_rows(table) : 0;
        bool by_text =
            type == COLUMN_TEXT || (own_stacks && (type == COLUMN_LOCATION || type == COLUMN_FRAMES));
        for (size_t row = 0; row < rows; row++) {
            union cell cell = table_cell(table, row, i);
            scoped_free char *text = by_text ? cell_format(type, cell) : NULL;
            identities[row] = (uint32_t)(text ? map_hash(identities[row], text, strlen(text))
                                              : map_hash(identities[row], &cell, sizeof cell));
        }
    }
    return identities;
}

static bool arrange(struct panel_job *job)
{
    const struct panel_kind *kind = job->kind;
    const struct table *source = &job->answer->table;
    job->listing = xcalloc(1, sizeof *job->listing);
    struct table *table = &job->listing->table;
    *table = table_copy_rows(source);
    job->listing->selected = xcalloc(table->columns.count, sizeof(union cell));
    struct query query = job->query;
    vec_each (column, &source->columns)
        if (!query.order && word_in((*column)->key, kind->sort))
            query.order = *column;
    if (!query_apply(&query, table))
        return false;
    table->order = query.order ?: source->order;
    job->listing->identities = identities_of(table, kind->identity, source->stacks.count);
    place_follow(&job->place, job->listing);
    return true;
}

// Once this is done, reading the stack changes nothing in it.
static void name_for_screen(struct stack *stack)
{
    stack_frames(stack);
    stack_blame(stack);
}

static void prepare(struct panel_job *job)
{
    struct table *table = &job->listing->table;
    struct fetch_context context = fetch_context_of(job, table);
    scoped_free union cell *cells = xcalloc(table->columns.count, sizeof *cells);
    context.row = cells;
    size_t first = job->place.top - MIN(job->place.top, MARGIN_ROWS);
    size_t end = MIN(table_rows(table), job->place.top + MAX(1, job->place.height) + MARGIN_ROWS);
    for (size_t row = first; row < end && progress_step("reading symbols", row - first, end - first); row++) {
        table_read_row(table, row, cells);
        for (size_t i = 0; i < table->columns.count; i++) {
            enum column_type type = table->columns.items[i]->type;
            if ((type == COLUMN_LOCATION || type == COLUMN_FRAMES) && cells[i].stack)
                name_for_screen(cells[i].stack);
        }
        struct spark *spark = xcalloc(1, sizeof *spark);
        if (context.kind->spark)
            spark->count = context.kind->spark(&context, spark->values);
        map_put(&job->ready, row, spark);
    }
}

static void describe(struct panel_job *job)
{
    struct fetch_context context = fetch_context_of(job, &job->listing->table);
    scoped_free union cell *cells = xcalloc(context.table->columns.count, sizeof *cells);
    table_read_row(context.table, job->place.selected, cells);
    context.row = cells;
    job->detail = context.kind->describe(&context);
}

void panel_job_run(struct job *base)
{
    struct panel_job *job = (struct panel_job *)base;
    if (job->task == TASK_DESCRIBE)
        describe(job);
    else if ((job->task > TASK_FETCH || fetch(job)) && (job->task > TASK_ARRANGE || arrange(job)) &&
             !job->first)
        prepare(job);
}
