#include "mono/counts.h"

#include "base/clock.h"
#include "base/units.h"

#include <math.h>

static struct heap_event event_from(const struct board_event *noted)
{
    bool resize = noted->kind == BOARD_RESIZE;
    struct heap_event event = heap_event_unknown(resize ? HEAP_RESIZE : HEAP_COLLECTION, noted->time_ms);
    event.before_bytes = noted->before_bytes;
    event.after_bytes = noted->after_bytes;
    if (resize) {
        event.live_bytes = noted->live_bytes;
        return event;
    }
    snprintf(event.detail, sizeof event.detail, noted->kind == BOARD_MAJOR ? "major" : "minor");
    event.before_objects = noted->before_objects;
    event.after_objects = noted->after_objects;
    event.heap_bytes = noted->heap_bytes;
    event.pause_ms = noted->pause_ns < 0 ? NAN : (double)noted->pause_ns / NS_PER_MS;
    return event;
}

static void take_events(struct link *link, struct heap_history *history)
{
    uint64_t end = link->head.events, kept = BOARD_EVENTS / 2; // the rest may be overwritten as we read
    if (end - link->next_event > kept) {
        link->events_lost = true;
        link->next_event = end - MIN(end, kept);
    }
    struct board_event noted;
    for (; link->next_event < end; link->next_event++)
        if (link_read(link, offsetof(struct board, events) + link->next_event % BOARD_EVENTS * sizeof noted,
                      &noted, sizeof noted))
            vec_push(&history->events, event_from(&noted));
}

void counts_poll(struct link *link, struct heap_totals *totals, struct heap_history *history)
{
    const struct board_head *head = &link->head, *start = &link->start;
    take_events(link, history);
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
    struct board_site *sites;
    struct board_frame *frames;
    uint32_t *words;
    uint64_t site_count, frame_count, word_count;
    struct board_text text;
};

// Sites first: whatever a finished one refers to is then counted by the head that is read after them.
static struct counts counts_read(const struct link *link)
{
    struct counts counts = {.site_count = link->head.sites_used + 1};
    struct board_head head = link->head;
    counts.sites = link_read_array(link, offsetof(struct board, sites), sizeof *counts.sites,
                                   &counts.site_count, BOARD_SITES);
    link_read(link, 0, &head, sizeof head);
    counts.frame_count = head.frames_used + 1;
    counts.word_count = head.words_used;
    counts.frames = link_read_array(link, offsetof(struct board, frames), sizeof *counts.frames,
                                    &counts.frame_count, BOARD_FRAMES);
    counts.words = link_read_array(link, offsetof(struct board, words), sizeof *counts.words,
                                   &counts.word_count, BOARD_WORDS);
    counts.text = link_read_text(link, offsetof(struct board, text), head.text_used);
    return counts;
}

static void counts_deinit(struct counts *counts)
{
    free(counts->sites);
    free(counts->frames);
    free(counts->words);
    free(counts->text.bytes);
}

static void name_frames(const struct counts *counts, const struct board_site *site, frame_list *frames)
{
    uint64_t end = MIN(counts->word_count, (uint64_t)site->first_word + MIN(site->depth, BOARD_DEPTH_MAX));
    for (uint64_t word = site->first_word; word < end; word++) {
        const struct board_frame *frame = &counts->frames[MIN(counts->words[word], counts->frame_count)];
        vec_push(frames, (struct frame){.function = board_text_at(&counts->text, frame->function) ?: "?",
                                        .file = board_text_at(&counts->text, frame->file),
                                        .line = frame->line});
    }
}

static void list_backtraces(const struct link *link, const struct counts *counts, struct backtrace_list *list)
{
    for (const struct board_site *site = counts->sites; site < counts->sites + counts->site_count; site++) {
        struct backtrace_figures row = {.type = board_text_at(&counts->text, site->type),
                                        .total_count = (int64_t)site->count,
                                        .total_bytes = (int64_t)site->bytes};
        if (!row.type || !site->count || site->epoch != link->head.epoch)
            continue;
        row.avg_age_gcs = (double)site->survivals / (double)site->count;
        name_frames(counts, site, &row.frames);
        backtrace_list_add(list, &row);
        vec_deinit(&row.frames);
    }
}

static void note_dropped(const struct link *link, struct remarks *remarks)
{
    remarks->incomplete = link->head.dropped != 0;
    if (remarks->incomplete)
        remarks_note(remarks,
                     "these figures are incomplete: there was no room to follow %s objects; use a lower "
                     "--bt, or a higher --memory-limit",
                     format_count((int64_t)link->head.dropped).text);
}

void counts_backtraces(const struct link *link, struct backtrace_list *list)
{
    SCOPED(counts_deinit) struct counts counts = counts_read(link);
    list_backtraces(link, &counts, list);
    note_dropped(link, &list->remarks);
    if (!link->head.has_lines)
        remarks_note(&list->remarks, "for files and lines, compile with -debug and run `mono --debug`");
}

void counts_types(const struct link *link, struct type_list *list)
{
    SCOPED(counts_deinit) struct counts counts = counts_read(link);
    for (const struct board_site *site = counts.sites; site < counts.sites + counts.site_count; site++) {
        const char *name = board_text_at(&counts.text, site->type);
        if (name && site->count > site->dead_count)
            type_list_add_live(list, name, (int64_t)(site->count - site->dead_count),
                               (int64_t)(site->bytes - site->dead_bytes));
    }
    SCOPED(backtrace_list_deinit) struct backtrace_list backtraces = {0};
    list_backtraces(link, &counts, &backtraces);
    type_list_add_backtraces(list, &backtraces, 0);
    note_dropped(link, &list->remarks);
}
