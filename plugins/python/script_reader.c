// A thread's frames change only as it runs, and they keep their code alive, so it may read them without the
// GIL. Nothing here makes a frame object.
#include "agent/stacks/reading.h"
#include "python/layout.h"
#include "python/lines.h"

enum {
    FRAME,
    CODE,
    POSITION,
    FILE_NAME, // of the frame before, and its digest
    FILE_DIGEST
};

_Static_assert(BYTES_TEXT >= 16, "digest_lines() would read before the object");

static inline struct script_text text_of(const struct python_layout *layout, uint64_t string)
{
    unsigned state = FIELD(uint8_t, string, STRING_STATE);
    uint64_t at = string + python_text_offset(layout, state);
    return (struct script_text){.characters = state & STRING_COMPACT ? at : WORD(at, 0),
                                .length = WORD(string, OBJECT_SIZE),
                                .width = STRING_WIDTH(state)};
}

static __attribute__((noinline)) uint64_t digest_text(const struct python_layout *layout, uint64_t string)
{
    struct script_text text = text_of(layout, string);
    return script_digest(text.characters, text.length * text.width);
}

// A file's name often has no hash yet.
INLINE uint64_t digest(const struct python_layout *layout, uint64_t string)
{
    if (WORD(string, STRING_HASH) != UINT64_MAX)
        return WORD(string, STRING_HASH);
    if (unlikely(!python_is_compact_ascii(FIELD(uint8_t, string, STRING_STATE))))
        return digest_text(layout, string);
    return script_digest(string + layout->ascii_bytes, WORD(string, OBJECT_SIZE));
}

static inline bool is_running(const struct python_facts *facts)
{
    return ((int (*)(void))facts->is_initialized)();
}

// Py_IsInitialized() turns false before the state of any thread is freed. From then on the agent holds back
// every munmap() until we are done, so the worst that we can read is a freed state, which we do not follow.
// 3.8 frees an ending thread's state before it forgets it; a debug allocator then leaves an odd `frame`.
static inline uint64_t innermost(const struct python_facts *facts)
{
    if (unlikely(!is_running(facts)))
        return 0;
    uint64_t thread = ((uint64_t(*)(void))facts->this_thread)();
    uint64_t frame = thread ? WORD(thread, facts->layout.thread_frame) : 0;
    if (unlikely(!is_running(facts) || frame % 8))
        return 0;
    return frame && python_has_c_frames(&facts->layout) ? WORD(frame, facts->layout.cframe_frame) : frame;
}

typedef uint64_t word_pair __attribute__((vector_size(16), aligned(1)));

// Python's compiler hashes each table of lines. One from a .pyc file has no hash, and is read whole: two
// versions of a function may differ in any entry. Where it is short, the header before it fills the last
// piece.
INLINE uint64_t digest_lines(uint64_t lines)
{
    if (WORD(lines, BYTES_HASH) != UINT64_MAX)
        return WORD(lines, BYTES_HASH);
    uint64_t size = WORD(lines, OBJECT_SIZE), text = lines + BYTES_TEXT;
    // Fletcher's sums, each of the one before: an addition is several times quicker than a multiplication.
    word_pair first = {0}, second = {0}, third = {0};
#pragma GCC unroll 4
    for (uint64_t at = 0; at + 16 < size; at += 16) {
        first += FIELD(word_pair, text, at);
        second += first;
        third += second;
    }
    return (size << 32) + script_piece(text + size - 16, -1) + script_mix(first[0], second[1]) +
           3 * script_mix(second[0], third[1]) + 5 * script_mix(third[0], first[1]);
}

// A freed function leaves its address to the next, so the key covers its file and its table of lines.
INLINE uint64_t line_key(const struct python_layout *layout, uint64_t code, uint64_t position,
                         uint64_t file_digest)
{
    uint64_t place = (uint64_t)FIELD(uint32_t, code, layout->code_first_line) << 32 ^ position;
    return script_mix(code, place) + digest_lines(WORD(code, layout->code_lines)) + file_digest;
}

// The code that a frame runs, and the number of its instruction; 0 if it is the interpreter's own, or its
// call is still being set up.
static inline uint64_t running_code(const struct python_facts *facts, uint64_t frame, uint64_t *position)
{
    const struct python_layout *layout = &facts->layout;
    if (python_frames_are_objects(layout)) {
        int64_t last = python_object_position(layout, FIELD(int32_t, frame, layout->frame_instruction));
        *position = (uint64_t)last;
        return last < 0 ? 0 : WORD(frame, layout->frame_code);
    }
    uint8_t owner = FIELD(uint8_t, frame, layout->frame_owner);
    uint64_t code = UNTAGGED(WORD(frame, layout->frame_code));
    if (unlikely(owner >= OWNED_BY_C_STACK || !code || WORD(code, OBJECT_TYPE) != facts->code_type))
        return 0;
    int64_t at = (int64_t)(WORD(frame, layout->frame_instruction) - code - layout->code_bytes) >> 1;
    *position = (uint64_t)at;
    if (unlikely(at < FIELD(int32_t, code, layout->code_first_traceable))) {
        *position = at < 0 ? 0 : (uint64_t)at;
        return owner == OWNED_BY_GENERATOR ? code : 0;
    }
    return code;
}

bool script_next(struct script_walk *walk)
{
    const struct python_facts *facts = walk->facts;
    const struct python_layout *layout = &facts->layout;
    uint64_t frame = walk->own[FRAME] ? WORD(walk->own[FRAME], layout->frame_previous) : innermost(facts);
    for (; frame; frame = WORD(frame, layout->frame_previous)) {
        uint64_t position = 0, code = running_code(facts, frame, &position);
        if (!code)
            continue;
        uint64_t file = WORD(code, layout->code_file);
        if (!walk->own[FRAME] || file != walk->own[FILE_NAME])
            walk->own[FILE_DIGEST] = digest(layout, walk->own[FILE_NAME] = file);
        walk->own[FRAME] = frame;
        walk->own[CODE] = code;
        walk->own[POSITION] = position;
        walk->key = line_key(layout, code, position, walk->own[FILE_DIGEST]);
        if (walk->named)
            walk->key += 3 * digest(layout, WORD(code, layout->code_name));
        return true;
    }
    return false;
}

uint64_t script_top_frame_key(const void *its_facts, __attribute__((unused)) const uint64_t *known_pages)
{
    const struct python_facts *facts = its_facts;
    uint64_t frame = innermost(facts), position = 0, code = frame ? running_code(facts, frame, &position) : 0;
    const struct python_layout *layout = &facts->layout;
    return unlikely(!code) ? 0
                           : line_key(layout, code, position, digest(layout, WORD(code, layout->code_file)));
}

static uint32_t line_at(const struct python_layout *layout, uint64_t code, uint64_t position)
{
    uint64_t lines = WORD(code, layout->code_lines);
    const uint8_t *bytes = (const uint8_t *)(lines + BYTES_TEXT);
    return python_line_at((struct line_table){.at = bytes,
                                              .end = bytes + WORD(lines, OBJECT_SIZE),
                                              .first_line = FIELD(uint32_t, code, layout->code_first_line),
                                              .minor = layout->minor},
                          position);
}

void script_describe(const struct script_walk *walk, struct script_name *name)
{
    const struct python_layout *layout = &((const struct python_facts *)walk->facts)->layout;
    uint64_t code = walk->own[CODE];
    name->line = line_at(layout, code, walk->own[POSITION]);
    script_append_characters(name, text_of(layout, WORD(code, layout->code_file)), SCRIPT_FILE_MAX);
    if (walk->named)
        script_append_characters(name, text_of(layout, WORD(code, layout->code_name)), SCRIPT_FUNCTION_MAX);
}
