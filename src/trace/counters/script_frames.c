#include "trace/counters/script_frames.h"

#include "symbols/wrappers.h"

#include <string.h>

static struct known_site *part_of(const struct known_site *site, uint32_t index)
{
    return !index && site->first_part ? site->first_part
                                      : site_table_site(site->site_table, (uint32_t)site->frames[index]);
}

bool script_frames_has_parts(const struct known_site *site)
{
    return site->kind != SITE_NAME && site->depth && site->frames[0] >= FRAME_PART;
}

// The site table keeps zeros after a site's words, so both texts end whatever the target has written.
static struct frame frame_of(const struct known_site *name)
{
    const char *file = (const char *)name->frames + offsetof(struct script_name, text);
    const char *function = file + strlen(file) + 1;
    struct frame frame = {.script = true,
                          .line = (uint32_t)name->frames[0],
                          .file = file,
                          .function = *function ? function : NULL};
    frame.wrapper = wrapper_frame(&frame, name->site_table->trace->symbolizer->skip);
    return frame;
}

bool script_frames_is_skipped(const struct known_site *name)
{
    return name->site_table->trace->symbolizer->skip && frame_of(name).wrapper;
}

bool script_frames_take(struct known_site *site, uint32_t id)
{
    for (uint32_t i = 0; i < site->depth; i++) {
        const struct known_site *part = part_of(site, i);
        if (!part || (uint32_t)site->frames[i] >= id || script_frames_has_parts(part) ||
            (part->kind != SITE_NAME && (i || part->kind != site->kind)))
            return false;
        site->frames[i] = FRAME_PART | part->base;
    }
    return true;
}

void script_frames_identify(struct known_site *site)
{
    site->identity = site->stack.identity = site->kind;
    for (uint32_t i = 0; i < site->depth; i++) {
        const struct known_site *part = part_of(site, i);
        site->identity = map_hash(site->identity, &part->identity, sizeof part->identity);
        site->stack.identity = map_hash(site->stack.identity, &part->stack.identity, sizeof part->identity);
    }
}

uint64_t script_frames_name_identity(const struct known_site *name)
{
    struct frame frame = frame_of(name);
    uint64_t identity = map_hash(SITE_NAME + ((uint64_t)frame.line << 8), frame.file, strlen(frame.file) + 1);
    return frame.function ? map_hash(identity, frame.function, strlen(frame.function)) : identity;
}

void script_frames_name(const struct known_site *site, frame_list *frames)
{
    struct known_site *first = part_of(site, 0);
    const frame_list *native = first->kind == SITE_NAME ? &(frame_list){0} : stack_frames(&first->stack);
    const char *evaluator = site->site_table->trace->scripts.evaluator;
    size_t next = 0;
    for (; next < native->count; next++) {
        if (evaluator && native->items[next].function && strcmp(native->items[next].function, evaluator) == 0)
            break;
        vec_push(frames, native->items[next]);
    }
    for (uint32_t i = first->kind != SITE_NAME; i < site->depth; i++)
        vec_push(frames, frame_of(part_of(site, i)));
    for (; next < native->count; next++)
        vec_push(frames, native->items[next]);
}
