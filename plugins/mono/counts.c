#include "mono/counts.h"

#include "base/clock.h"
#include "base/units.h"

#include <math.h>

static struct heap_event event_from(const struct shared_event *noted)
{
    bool resize = noted->kind == SHARED_RESIZE;
    struct heap_event event = heap_event_unknown(resize ? HEAP_RESIZE : HEAP_COLLECTION, noted->time_ms);
    event.before_bytes = noted->before_bytes;
    event.after_bytes = noted->after_bytes;
    if (resize) {
        event.live_bytes = noted->live_bytes;
        return event;
    }
    snprintf(event.detail, sizeof event.detail, noted->kind == SHARED_MAJOR ? "major" : "minor");
    event.before_objects = noted->before_objects;
    event.after_objects = noted->after_objects;
    event.heap_bytes = noted->heap_bytes;
    event.pause_ms = noted->pause_ns < 0 ? NAN : (double)noted->pause_ns / NS_PER_MS;
    return event;
}

static void take_events(struct connection *connection, struct heap_history *history)
{
    uint64_t end = connection->head.events,
             kept = SHARED_EVENTS / 2; // the rest may be overwritten as we read
    if (end - connection->next_event > kept) {
        connection->events_lost = true;
        connection->next_event = end - MIN(end, kept);
    }
    struct shared_event noted;
    for (; connection->next_event < end; connection->next_event++)
        if (connection_read_event(connection, connection->next_event, &noted))
            vec_push(&history->events, event_from(&noted));
}

void counts_poll(struct connection *connection, struct heap_totals *totals, struct heap_history *history)
{
    const struct shared_header *head = &connection->head, *start = &connection->start;
    take_events(connection, history);
    totals->heap_bytes = head->heap_bytes ? (int64_t)head->heap_bytes : UNKNOWN;
    totals->collections = (int64_t)(head->collections - start->collections);
    totals->resizes = (int64_t)(head->resizes - start->resizes);
    if (!head->counting)
        return;
    totals->used_bytes = (int64_t)(head->bytes - head->dead_bytes);
    totals->allocated_bytes = (int64_t)(head->bytes - start->bytes);
    totals->allocated_objects = (int64_t)(head->objects - start->objects);
    totals->depth = head->depth;
    totals->sample_bytes = 0;
}

struct counts {
    struct shared_site *sites;
    struct shared_frame *frames;
    uint32_t *words;
    uint64_t site_count, frame_count, word_count;
    struct shared_text text;
};

// Read the sites before the header: its counts then cover every frame and string that a complete site refers
// to.
static struct counts counts_read(const struct connection *connection)
{
    struct counts counts = {.site_count = connection->head.sites_used + 1};
    struct shared_header head = connection->head;
    counts.sites = connection_read_array(connection, offsetof(struct shared_state, sites),
                                         sizeof *counts.sites, &counts.site_count, SHARED_SITES);
    connection_read(connection, 0, &head, sizeof head);
    counts.frame_count = head.frames_used + 1;
    counts.word_count = head.words_used;
    counts.frames = connection_read_array(connection, offsetof(struct shared_state, frames),
                                          sizeof *counts.frames, &counts.frame_count, SHARED_FRAMES);
    counts.words = connection_read_array(connection, offsetof(struct shared_state, words),
                                         sizeof *counts.words, &counts.word_count, SHARED_WORDS);
    counts.text = connection_read_text(connection, offsetof(struct shared_state, text), head.text_used);
    return counts;
}

static void counts_deinit(struct counts *counts)
{
    free(counts->sites);
    free(counts->frames);
    free(counts->words);
    free(counts->text.bytes);
}

static void name_frames(const struct counts *counts, const struct shared_site *site, frame_list *frames)
{
    uint64_t end = MIN(counts->word_count, (uint64_t)site->first_word + MIN(site->depth, SHARED_DEPTH_MAX));
    for (uint64_t word = site->first_word; word < end; word++) {
        const struct shared_frame *frame = &counts->frames[MIN(counts->words[word], counts->frame_count)];
        vec_push(frames, (struct frame){.function = shared_text_at(&counts->text, frame->function) ?: "?",
                                        .file = shared_text_at(&counts->text, frame->file),
                                        .line = frame->line});
    }
}

static void list_backtraces(const struct connection *connection, const struct counts *counts,
                            struct backtrace_list *list)
{
    for (const struct shared_site *site = counts->sites; site < counts->sites + counts->site_count; site++) {
        struct backtrace_stats row = {
            .type = shared_text_at(&counts->text, site->type),
            .total_count = (int64_t)site->count,
            .total_bytes = (int64_t)site->bytes,
            .knows_live = true,
            .live_count = (int64_t)(site->count - MIN(site->dead_count, site->count)),
            .live_bytes = (int64_t)(site->bytes - MIN(site->dead_bytes, site->bytes))};
        if (!row.type || !site->count || site->epoch != connection->head.epoch)
            continue;
        row.avg_age_gcs = (double)site->survivals / (double)site->count;
        name_frames(counts, site, &row.frames);
        backtrace_list_add_cut(list, &row, connection->head.depth);
        vec_deinit(&row.frames);
    }
}

static void note_dropped(const struct connection *connection, struct notes *notes)
{
    notes->incomplete = connection->head.dropped != 0;
    if (notes->incomplete)
        notes_add(notes,
                  "these figures are incomplete: there was no room to follow %s objects; use a lower "
                  "--bt, or a higher --memory-limit",
                  format_count((int64_t)connection->head.dropped).text);
}

void counts_backtraces(const struct connection *connection, struct backtrace_list *list)
{
    SCOPED(counts_deinit) struct counts counts = counts_read(connection);
    list_backtraces(connection, &counts, list);
    note_dropped(connection, &list->notes);
    if (!connection->head.has_lines)
        notes_add(&list->notes, "for files and lines, compile with -debug and run `mono --debug`");
}

void counts_types(const struct connection *connection, struct type_list *list)
{
    SCOPED(counts_deinit) struct counts counts = counts_read(connection);
    for (const struct shared_site *site = counts.sites; site < counts.sites + counts.site_count; site++) {
        const char *name = shared_text_at(&counts.text, site->type);
        if (name && site->count > site->dead_count)
            type_list_add_live(list, name, (int64_t)(site->count - site->dead_count),
                               (int64_t)(site->bytes - site->dead_bytes));
    }
    SCOPED(backtrace_list_deinit) struct backtrace_list backtraces = {0};
    list_backtraces(connection, &counts, &backtraces);
    type_list_add_backtraces(list, &backtraces, 0);
    note_dropped(connection, &list->notes);
}
