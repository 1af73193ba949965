#include "trace/counters/script_frames.h"

#include "symbols/wrappers.h"

#include <string.h>

static struct known_site *part_of(const struct known_site *site, const struct site_frames *parts,
                                  uint32_t index)
{
    return !index && site->has_first_part ? known_site_first_part(site)
                                          : site_table_site(site->site_table, (uint32_t)parts->words[index]);
}

// The site table keeps zeros after a site's words, so both texts end whatever the target has written.
static struct frame frame_of(const struct known_site *name)
{
    const char *file = (const char *)name->bytes + offsetof(struct script_name, text);
    const char *function = file + strlen(file) + 1;
    uint32_t line;
    memcpy(&line, name->bytes + offsetof(struct script_name, line), sizeof line);
    struct frame frame = {
        .script = true, .line = line, .file = file, .function = *function ? function : NULL};
    frame.wrapper = wrapper_frame(&frame, name->site_table->trace->symbolizer->skip);
    return frame;
}

bool script_frames_is_skipped(const struct known_site *name)
{
    return name->site_table->trace->symbolizer->skip && frame_of(name).wrapper;
}

bool script_frames_take(const struct site_table *site_table, uint32_t id, enum site_kind kind,
                        struct site_frames *parts)
{
    for (uint32_t i = 0; i < parts->count; i++) {
        const struct known_site *part = site_table_site(site_table, (uint32_t)parts->words[i]);
        if (!part || (uint32_t)parts->words[i] >= id || part->has_parts ||
            (part->kind != SITE_NAME && (i || part->kind != kind)))
            return false;
        parts->words[i] = FRAME_PART | part->base;
    }
    return true;
}

uint64_t script_frames_identity(const struct known_site *site,
                                uint64_t (*identify)(const struct known_site *part))
{
    struct site_frames parts;
    known_site_folded_frames(site, &parts);
    uint64_t identity = site->kind;
    for (uint32_t i = 0; i < parts.count; i++) {
        uint64_t own = identify(part_of(site, &parts, i));
        identity = map_hash(identity, &own, sizeof own);
    }
    return identity;
}

uint64_t script_frames_name_identity(const struct known_site *name)
{
    struct frame frame = frame_of(name);
    uint64_t identity = map_hash(SITE_NAME + ((uint64_t)frame.line << 8), frame.file, strlen(frame.file) + 1);
    return frame.function ? map_hash(identity, frame.function, strlen(frame.function)) : identity;
}

void script_frames_name(const struct known_site *site, frame_list *frames)
{
    struct site_frames parts;
    known_site_folded_frames(site, &parts);
    struct known_site *first = part_of(site, &parts, 0);
    stack_borrow(&first->stack);
    const frame_list *native = first->kind == SITE_NAME ? &(frame_list){0} : stack_frames(&first->stack);
    const char *evaluator = site->site_table->trace->scripts.evaluator;
    size_t next = 0;
    for (; next < native->count; next++) {
        if (evaluator && native->items[next].function && strcmp(native->items[next].function, evaluator) == 0)
            break;
        vec_push(frames, native->items[next]);
    }
    for (uint32_t i = first->kind != SITE_NAME; i < parts.count; i++)
        vec_push(frames, frame_of(part_of(site, &parts, i)));
    for (; next < native->count; next++)
        vec_push(frames, native->items[next]);
}
