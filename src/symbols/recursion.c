#include "symbols/recursion.h"

#include "base/map.h"

#include <string.h>

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return text ? map_hash(seed, text, strlen(text) + 1) : seed + 1;
}

static uint64_t frame_key(const struct frame *frame)
{
    uint64_t place[] = {frame->address, frame->line};
    return hash_text(hash_text(hash_text(map_hash(0, place, sizeof place), frame->function), frame->file),
                     frame->module);
}

void recursion_fold_frames(frame_list *frames)
{
    scoped_free uint64_t *keys = xcalloc(frames->count + 1, sizeof *keys);
    size_t kept = 0;
    for (size_t i = 0; i < frames->count; i++) {
        keys[kept] = frame_key(&frames->items[i]);
        frames->items[kept++] = frames->items[i];
        kept -= repeat_at_end(keys, kept);
    }
    frames->count = kept;
}
