#include "trace/presence.h"

#include "inject/call.h"
#include "inject/remote_memory.h"
#include "trace/image.h"

#include <string.h>

// The process may be an inspector, which maps the first page of its own target's region.
static bool is_inspectors_view(const struct mapping *region)
{
    return region->offset && region->end - region->start == PAGE_BYTES;
}

void pieces_find(const struct maps *maps, piece_list *pieces)
{
    vec_each (mapping, &maps->list) {
        struct piece piece = {.start = mapping->start, .end = mapping->end, .offset = mapping->offset};
        struct piece none = {0}, *last = pieces->count ? &pieces->items[pieces->count - 1] : &none;
        if (last->end > piece.start)
            continue;
        // A span is mapped whole from its memfd before its middle is replaced, so all up to its trailer is
        // ours.
        if (strcmp(mapping->path, REMOTE_PATH CODE_SUFFIX) == 0) {
            if (last->end && last->kind == PIECE_SPAN && last->start == piece.start - piece.offset) {
                last->end = piece.end;
                continue;
            }
            piece.kind = mapping->offset ? PIECE_ISLAND : PIECE_SPAN;
        } else if (strcmp(mapping->path, REMOTE_PATH CALL_SUFFIX) == 0) {
            piece.kind = PIECE_CALL;
            piece.end = piece.start + CALL_SPAN_BYTES;
        } else if (strcmp(mapping->path, REMOTE_PATH REGION_SUFFIX) == 0 && !is_inspectors_view(mapping)) {
            piece.kind = mapping->offset ? PIECE_REGION : PIECE_FAMILY;
        } else {
            continue;
        }
        vec_push(pieces, piece);
    }
}

const struct piece *pieces_at(const piece_list *pieces, uint64_t address)
{
    vec_each (piece, pieces)
        if (address >= piece->start && address < piece->end)
            return piece;
    return NULL;
}

const struct piece *pieces_of_kind(const piece_list *pieces, enum piece_kind kind)
{
    vec_each (piece, pieces)
        if (piece->kind == kind)
            return piece;
    return NULL;
}

static bool is_valid(struct manifest *manifest)
{
    manifest->allocator[sizeof manifest->allocator - 1] = '\0';
    if (manifest->magic != MANIFEST_MAGIC || manifest->version != REGION_VERSION ||
        manifest->patch_count > AGENT_HOOKS)
        return false;
    for (uint32_t i = 0; i < manifest->patch_count; i++)
        if (manifest->patches[i].steps > PATCH_STEPS)
            return false;
    return true;
}

bool presence_read(struct presence *presence, const struct process *process, const struct memory *memory,
                   struct error *err)
{
    *presence = (struct presence){0};
    if (!maps_read(&presence->maps, process, err))
        return false;
    pieces_find(&presence->maps, &presence->pieces);
    const struct piece *span = pieces_of_kind(&presence->pieces, PIECE_SPAN);
    if (!span)
        return true;
    presence->span = span->start;
    presence->manifest = xcalloc(1, sizeof *presence->manifest);
    if (!memory_read(memory, span->start, presence->manifest, sizeof *presence->manifest))
        return process_lost(process, err);
    if (!is_valid(presence->manifest))
        return error_set(err,
                         "pid %d holds the agent of another version of meminspect; detach with that version",
                         process->pid);
    // An install that was cut short has no config or state yet.
    uint32_t counting = 0;
    const struct mapping *state = maps_find(&presence->maps, STATE_AT(span->start, counting));
    if (state && state->writable) {
        memory_read(memory, CONFIG_AT(span->start, settings), &presence->settings, sizeof presence->settings);
        memory_read(memory, STATE_AT(span->start, counting), &counting, sizeof counting);
    }
    presence->counting = counting;
    return true;
}

void presence_deinit(struct presence *presence)
{
    maps_deinit(&presence->maps);
    vec_deinit(&presence->pieces);
    free(TAKE(presence->manifest));
}
