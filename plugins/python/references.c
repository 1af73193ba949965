// Any word of an object is tried as a reference, so the types of extensions need no description. Those that
// would mislead are known by the object's shape: hashes, weak references, and places that are not cleared.
#include "python/references.h"

#include "python/frames.h"

#define WORDS(from, to) ((1ULL << (to) / WORD) - (1ULL << (from) / WORD)) // a bit for each, by their offsets
#define DEQUE_BLOCK_ITEMS (DEQUE_BLOCK_WORDS - 2UL)
#define LOCALS_MAX 65536

enum {
    SET_SMALL_TABLE = 64,
    SET_SMALL_ENTRIES = 8,
    WEAK_REFERENT = 16,
    FRAME_TOP = 64,       // before 3.14 an index, and then a pointer; neither is valid while the frame runs
    GENERATOR_STATE = -5, // from its frame
};

// The words of a body that are no plain references.
static const uint64_t special_words[] = {
    [SHAPE_STR] = WORDS(16, 32),
    [SHAPE_BYTES] = WORDS(16, 32),
    [SHAPE_INT] = WORDS(16, 24),
    [SHAPE_CODE] = WORDS(160, 256),
    [SHAPE_LIST] = WORDS(16, 40),
    [SHAPE_DICT] = WORDS(16, 48),
    [SHAPE_ORDERED_DICT] = WORDS(16, 96),
    [SHAPE_SET] = WORDS(16, 200),
    [SHAPE_DEQUE] = WORDS(16, 208),
    [SHAPE_TUPLE] = WORDS(16, 24),
    [SHAPE_WEAK_REFERENCE] = WORDS(16, 24) | WORDS(32, 56), // its hash, and its neighbours
    [SHAPE_CONTEXT_VARIABLE] = WORDS(32, 64),               // the value that was last looked up
    [SHAPE_NUMPY_ARRAY] = WORDS(16, 48),
};

static uint64_t special_words_of(const struct python_layout *layout, enum shape shape)
{
    if (shape == SHAPE_FUNCTION)
        return python_word_bit(layout->function_closure);
    if (shape == SHAPE_GENERATOR && python_frames_are_objects(layout))
        return python_word_bit(GENERATOR_FRAME);
    if (shape == SHAPE_DEQUE && layout->minor < 11) // it has no spare blocks yet
        return WORDS(16, 72);
    return special_words[shape];
}

struct listing {
    struct python_heap *heap;
    references_visitor *visit;
    void *context;
};

static bool list(const struct listing *listing, struct references references)
{
    return !references.start || !references.count || listing->visit(listing->context, &references);
}

static bool list_one(const struct listing *listing, enum role role, enum hold hold, uint64_t word)
{
    return list(listing, (struct references){.role = role, .hold = hold, .start = word, .count = 1});
}

// The first `words` from `start`, but for those with a bit in `skipped`.
static bool list_fields(const struct listing *listing, enum hold hold, uint64_t start, uint64_t words,
                        uint64_t skipped)
{
    for (uint64_t from = 0, to; from < words; from = to + 1) {
        uint64_t ahead = from < 64 ? skipped >> from : 0;
        to = ahead ? MIN(words, from + (uint64_t)__builtin_ctzll(ahead)) : words;
        if (!list(listing,
                  (struct references){.hold = hold, .start = start + WORD * from, .count = to - from}))
            return false;
    }
    return true;
}

static bool list_frame(const struct listing *listing, uint64_t frame)
{
    struct space *space = &listing->heap->space;
    const struct python_layout *layout = listing->heap->python.layout;
    uint64_t code = UNTAGGED(space_word(space, frame + layout->frame_code)),
             first = frame + layout->frame_locals;
    if (space_word(space, code + OBJECT_TYPE) != listing->heap->code_type)
        return true;
    uint64_t locals = MIN(space_number(space, code + layout->code_locals, 4), LOCALS_MAX);
    uint64_t room = locals + MIN(space_number(space, code + layout->code_stack, 4), LOCALS_MAX);
    uint64_t top = layout->minor < 14 ? space_number(space, frame + FRAME_TOP, 4)
                                      : (space_word(space, frame + FRAME_TOP) - first) / WORD;
    uint64_t borrowed = WORDS(layout->frame_globals, layout->frame_globals + 16U); // and the builtins
    return list(listing, (struct references){.role = ROLE_LOCAL,
                                             .start = first,
                                             .count = locals,
                                             .names = python_tuple_items(
                                                 listing->heap,
                                                 space_word(space, code + layout->code_local_names))}) &&
           list(listing, (struct references){.hold = top <= room ? HOLD_OWNED : HOLD_PERHAPS,
                                             .start = first + WORD * locals,
                                             .count = MAX(MIN(top, room), locals) - locals}) &&
           list_fields(listing, HOLD_OWNED, frame, layout->frame_instruction / WORD, borrowed);
}

// While a frame runs, the top of its stack is not known.
static bool list_object_stack(const struct listing *listing, uint64_t frame, uint64_t code)
{
    struct space *space = &listing->heap->space;
    const struct python_layout *layout = listing->heap->python.layout;
    uint64_t bottom = space_word(space, frame + layout->frame_stack), depth = 0;
    uint64_t room = MIN(space_number(space, code + layout->code_stack, 4), LOCALS_MAX);
    if (layout->minor == 10)
        depth = space_number(space, frame + layout->frame_top, 4);
    else if (space_word(space, frame + layout->frame_top) ||
             space_number(space, frame + layout->frame_executing, 1))
        depth = (space_word(space, frame + layout->frame_top) - bottom) / WORD;
    return list(listing, (struct references){.hold = depth <= room ? HOLD_OWNED : HOLD_PERHAPS,
                                             .start = bottom,
                                             .count = MIN(depth, room)});
}

// All but its caller. Its plain variables are followed by its own cells, and then by those of its closure.
static bool list_frame_object(const struct listing *listing, uint64_t frame)
{
    struct python_heap *heap = listing->heap;
    const struct python_layout *layout = heap->python.layout;
    const uint16_t kinds[] = {layout->code_local_names, layout->code_cell_names, layout->code_free_names};
    uint64_t code = python_frame_code(heap, frame);
    struct references locals = {.role = ROLE_LOCAL, .start = frame + layout->frame_locals};
    if (!code)
        return true;
    for (size_t i = 0; i < COUNT_OF(kinds); i++, locals.start += WORD * locals.count) {
        uint64_t names = space_word(&heap->space, code + kinds[i]);
        locals.count = MIN(python_count(heap, names + OBJECT_SIZE), LOCALS_MAX);
        locals.names = python_tuple_items(heap, names);
        if (!list(listing, locals))
            return false;
    }
    return list_object_stack(listing, frame, code) &&
           list_fields(listing, HOLD_OWNED, frame, layout->frame_stack / WORD,
                       WORDS(0, layout->frame_code)) &&
           list_one(listing, ROLE_FIELD, HOLD_OWNED, frame + layout->frame_tracer);
}

bool python_each_frame_reference(struct python_heap *heap, uint64_t frame, references_visitor *visit,
                                 void *context)
{
    const struct listing listing = {heap, visit, context};
    return python_frames_are_objects(heap->python.layout) ? list_frame_object(&listing, frame)
                                                          : list_frame(&listing, frame);
}

// A generator that has ended keeps its stale words, and a frame object has none until its call has returned.
static bool list_own_frame(const struct listing *listing, uint64_t object, enum shape shape, uint64_t frame)
{
    struct space *space = &listing->heap->space;
    bool in_use = shape == SHAPE_FRAME ? space_word(space, object + FRAME_DATA) == frame
                                       : (int8_t)space_number(space, frame + GENERATOR_STATE, 1) <
                                             listing->heap->python.layout->generator_cleared;
    return !in_use || list_frame(listing, frame);
}

static bool list_body(const struct listing *listing, uint64_t object, const struct type *type,
                      const struct footprint *footprint)
{
    const struct python_layout *layout = listing->heap->python.layout;
    if (type->shape == SHAPE_FRAME && python_frames_are_objects(layout))
        return list_frame_object(listing, object) &&
               list_one(listing, ROLE_FIELD, HOLD_OWNED, object + layout->frame_previous);
    uint64_t end = footprint->body.start + WORD * footprint->body.words, rest = end;
    bool has_frame = python_embeds_frame(layout, type);
    if (has_frame)
        rest = object + type->basic_bytes - MIN(type->basic_bytes, layout->frame_locals);
    else if (type->shape == SHAPE_TUPLE)
        rest = MIN(end, python_tuple_items(listing->heap, object));
    uint64_t skipped = WORDS(0, 16) | special_words_of(layout, type->shape) |
                       python_word_bit(footprint->dict - object) |
                       python_word_bit((uint64_t)type->weak_list_offset);
    uint64_t words = (rest - object) / WORD;
    if (!list_fields(listing, HOLD_OWNED, object, MIN(words, 64), skipped | ~type->declared) ||
        !list_fields(listing, HOLD_LIKELY, object, words, skipped | type->declared))
        return false;
    uint64_t items = (end - rest) / WORD - (end > rest && footprint->dict == end - WORD);
    return has_frame ? list_own_frame(listing, object, type->shape, rest)
                     : list(listing, (struct references){.role = ROLE_ITEM, .start = rest, .count = items});
}

// An entry ends with its key and its value.
static struct references keys_of(struct word_run entries, unsigned entry_words)
{
    if (!entries.start)
        return (struct references){0};
    return (struct references){.role = ROLE_KEY,
                               .start = entries.start + WORD * (entry_words - 2),
                               .count = entries.words / entry_words,
                               .gap = entry_words - 1};
}

// The keys that a class's instances share are the class's.
static bool list_entries(const struct listing *listing, const struct footprint *footprint)
{
    struct references keys = keys_of(footprint->table, footprint->entry_words);
    keys.hold = footprint->values.start ? HOLD_NONE : HOLD_OWNED;
    struct references values = {.role = ROLE_VALUE,
                                .start = keys.start + WORD,
                                .count = footprint->values.start ? 0 : keys.count,
                                .gap = keys.gap,
                                .names = keys.start,
                                .names_gap = keys.gap};
    return list(listing, values) && list(listing, keys);
}

static bool list_deque(const struct listing *listing, uint64_t object, const struct footprint *footprint)
{
    uint64_t count = python_count(listing->heap, object + OBJECT_SIZE), block = footprint->first_block;
    uint64_t skipped = footprint->first_index % DEQUE_BLOCK_ITEMS, landmark = 0; // met again only in a circle
    for (uint64_t done = 0, steps = 1; done < count && block && block != landmark; steps++, skipped = 0) {
        struct references items = {.role = ROLE_ITEM,
                                   .start = block + WORD * (1 + skipped),
                                   .count = MIN(count - done, DEQUE_BLOCK_ITEMS - skipped),
                                   .first_index = done};
        if (!list(listing, items))
            return false;
        done += items.count;
        landmark = powerof2(steps) ? block : landmark;
        block = space_word(&listing->heap->space, block + WORD * (DEQUE_BLOCK_WORDS - 1));
    }
    return true;
}

static bool list_contents(const struct listing *listing, uint64_t object, const struct type *type,
                          const struct footprint *footprint)
{
    const struct python_layout *layout = listing->heap->python.layout;
    struct word_run table = footprint->table;
    struct references keys = {.role = ROLE_KEY, .start = table.start, .count = table.words / 2, .gap = 1};
    switch (type->shape) {
    case SHAPE_DICT:
    case SHAPE_ORDERED_DICT:
        return list_entries(listing, footprint);
    case SHAPE_SET:
        keys.start = table.start ?: object + SET_SMALL_TABLE;
        keys.count = table.start ? keys.count : SET_SMALL_ENTRIES;
        return list(listing, keys);
    case SHAPE_TYPE:
        return list(listing, keys_of(table, footprint->entry_words));
    case SHAPE_DEQUE:
        return list_deque(listing, object, footprint);
    case SHAPE_FUNCTION:
        return list_one(listing, ROLE_CLOSURE, HOLD_OWNED, object + layout->function_closure);
    case SHAPE_GENERATOR:
        return !python_frames_are_objects(layout) ||
               list_one(listing, ROLE_FRAME, HOLD_OWNED, object + GENERATOR_FRAME);
    case SHAPE_WEAK_REFERENCE:
        return list_one(listing, ROLE_FIELD, HOLD_NONE, object + WEAK_REFERENT);
    default:
        return list(listing,
                    (struct references){.role = ROLE_ITEM, .start = table.start, .count = table.words});
    }
}

// The places beyond the keys are not cleared.
static bool list_values(const struct listing *listing, const struct type *type,
                        const struct footprint *footprint)
{
    bool is_dict = type->shape == SHAPE_DICT && footprint->shared_keys.start == footprint->table.start;
    struct references keys = keys_of(footprint->shared_keys, footprint->shared_entry_words);
    return list(listing, (struct references){.role = is_dict ? ROLE_VALUE : ROLE_ATTRIBUTE,
                                             .start = footprint->values.start,
                                             .count = MIN(footprint->values.words, keys.count),
                                             .names = keys.start,
                                             .names_gap = keys.gap});
}

bool python_each_reference(struct python_heap *heap, uint64_t object, const struct type *type,
                           const struct footprint *footprint, references_visitor *visit, void *context)
{
    const struct listing listing = {heap, visit, context};
    return !footprint->body.words ||
           (list_one(&listing, ROLE_TYPE, type->flags & TYPE_HEAP ? HOLD_OWNED : HOLD_NONE,
                     object + OBJECT_TYPE) &&
            list_body(&listing, object, type, footprint) && list_values(&listing, type, footprint) &&
            list_one(&listing, ROLE_DICT, HOLD_OWNED, footprint->dict) &&
            list_one(&listing, ROLE_FIELD, HOLD_OWNED, footprint->attrib) &&
            list_contents(&listing, object, type, footprint));
}
