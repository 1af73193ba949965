#include "heap/kinds.h"

#include "base/page.h"
#include "heap/rtti.h"

#include <string.h>

#define KEY_WORDS 8UL
#define TEXT_MIN 7 // longer than a pointer can look like text
#define EXACT_SIZE_MAX KIB
#define CHUNK_SLACK 24 // the most that a block is larger than was asked

enum look {
    LOOK_ZEROS,
    LOOK_TEXT,
    LOOK_POINTERS,
    LOOK_DATA,
};
static const char *const look_names[] = {"zeros", "text", "pointers", "data"};

static struct kind no_class;

// Takes `name`.
static struct kind *intern(struct kinds *kinds, char *name)
{
    uint64_t key = map_hash(0, name, strlen(name));
    struct kind *kind;
    while ((kind = map_get(&kinds->by_name, key)) && strcmp(kind->name, name) != 0)
        key++;
    if (kind) {
        free(name);
        return kind;
    }
    kind = *vec_push(&kinds->all, xcalloc(1, sizeof *kind));
    kind->name = name;
    kind->number = (uint32_t)kinds->all.count - 1;
    map_put(&kinds->by_name, key, kind);
    return kind;
}

struct kind *kinds_class(struct kinds *kinds, uint64_t word)
{
    if (word < PAGE_BYTES_MIN || word % WORD)
        return NULL;
    struct kind *kind = map_get(&kinds->by_vtable, word);
    if (!kind) {
        if (!modules_at(kinds->space->modules, word))
            return NULL;
        char *name = rtti_class_name(kinds->space, word);
        kind = name ? intern(kinds, name) : &no_class;
        map_put(&kinds->by_vtable, word, kind);
    }
    return kind == &no_class ? NULL : kind;
}

// new[] of a class with a destructor puts the count first. The second element settles it.
static struct kind *array_of(struct kinds *kinds, struct range block, const uint64_t *words)
{
    uint64_t count = words[0], room = range_bytes(block) - WORD;
    const struct kind *element = count >= 2 && count <= room / WORD ? kinds_class(kinds, words[1]) : NULL;
    if (!element)
        return NULL;
    uint64_t slack = room > PAGE_BYTES_MIN ? PAGE_BYTES_MIN : CHUNK_SLACK;
    for (uint64_t stride = round_down(room / count, WORD); stride && stride * count + slack >= room;
         stride -= WORD)
        if (space_word(kinds->space, block.start + WORD + stride) == words[1])
            return intern(kinds, xasprintf("%s[]", element->name));
    return NULL;
}

size_t text_prefix_length(const uint8_t *bytes, size_t size)
{
    size_t length = 0;
    while (length < size) {
        uint8_t lead = bytes[length];
        size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : lead >= 0xc2;
        if (lead > 0xf4 || (!more && (lead >= 0x7f || (lead < ' ' && (!lead || !strchr("\t\n\r", lead))))))
            return length;
        for (size_t i = 1; i <= more && length + i < size; i++)
            if ((bytes[length + i] & 0xc0) != 0x80)
                return length;
        length += 1 + more;
    }
    return size;
}

static enum look look_of(const struct kinds *kinds, const uint64_t *words, size_t count)
{
    const uint8_t *bytes = (const uint8_t *)words;
    size_t length = text_prefix_length(bytes, count * WORD), set = 0, pointers = 0;
    if (length >= TEXT_MIN && (length >= 2 * WORD || !bytes[length]))
        return LOOK_TEXT;
    for (size_t i = 0; i < count; i++) {
        set += words[i] != 0;
        pointers +=
            words[i] >= MIB && words[i] < ADDRESS_LIMIT && maps_find(&kinds->space->smaps.maps, words[i]);
    }
    return !set ? LOOK_ZEROS : 3 * pointers >= set ? LOOK_POINTERS : LOOK_DATA;
}

static char *look_name(enum look look, uint64_t limit)
{
    if (limit <= EXACT_SIZE_MAX)
        return xasprintf("%s:%lu", look_names[look], limit);
    int unit = (62 - __builtin_clzl(limit)) / 10; // that of the lower bound
    return xasprintf("%s:%lu-%lu%c", look_names[look], limit / 2 >> 10 * unit, limit >> 10 * unit,
                     " KMGT"[unit]);
}

static struct kind *by_look(struct kinds *kinds, enum look look, uint64_t size)
{
    uint64_t limit = size <= EXACT_SIZE_MAX ? size : 2ULL << (63 - __builtin_clzl(size - 1));
    uint64_t key = limit * COUNT_OF(look_names) + look;
    struct kind *kind = map_get(&kinds->by_look, key);
    if (!kind)
        map_put(&kinds->by_look, key, kind = intern(kinds, look_name(look, limit)));
    return kind;
}

struct kind *kinds_of(struct kinds *kinds, struct range block)
{
    uint64_t words[KEY_WORDS] = {0}, size = range_bytes(block);
    // In glibc a block's last word is the next chunk's too, and often holds what malloc left there.
    size_t count = MIN(KEY_WORDS, size / WORD - (size > WORD && size % 16));
    for (size_t i = 0; i < count; i++)
        words[i] = *space_stream(kinds->space, block.start + i * WORD);
    return kinds_class(kinds, words[0])
               ?: array_of(kinds, block, words) ?: by_look(kinds, look_of(kinds, words, count), size);
}

void kinds_deinit(struct kinds *kinds)
{
    vec_each (kind, &kinds->all) {
        free((*kind)->name);
        free(*kind);
    }
    vec_deinit(&kinds->all);
    map_deinit(&kinds->by_name);
    map_deinit(&kinds->by_vtable);
    map_deinit(&kinds->by_look);
}
