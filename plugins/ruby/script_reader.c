// It walks the control frames itself: rb_profile_frames() gives an eval the file of the method around it.
#include "agent/reading.h"
#include "ruby/layout.h"

enum {
    FRAME,
    END,
    PATH,
    LABEL,
    LINE
};

#define CALL(type, function, ...) ((type(*)(uint64_t, uint64_t))(function))(__VA_ARGS__)
#define CODE_MASK (15 * USER_FLAG(0) | T_MASK)
#define CODE_FLAGS (7 * USER_FLAG(0) | T_IMEMO)

// From 3.3 a thread that has ended still points to its context, which Ruby frees or gives to another thread,
// and the destructors of its thread-local data may allocate. Ruby's own functions trust that pointer.
static bool has_own_context(const struct script_walk *walk, const struct ruby_facts *facts)
{
    uint64_t context = WORD(CALL(uint64_t, facts->find_tls, facts->context_tls, 0), 0), self;
    uint64_t thread = word_at(walk, context, CONTEXT_THREAD);
    __asm__("mov %%fs:0, %0" : "=r"(self));
    return word_at(walk, thread, facts->layout.thread_context) == context &&
           word_at(walk, word_at(walk, thread, THREAD_NATIVE), NATIVE_ID) == self &&
           word_at(walk, word_at(walk, thread, THREAD_SELF), DATA_POINTER) == thread;
}

// Without the VM's lock, or during a collection, objects may be moving. The order of the tests matters:
// each function crashes where the one before it says no.
static bool begin(struct script_walk *walk, const struct ruby_facts *facts)
{
    uint64_t vm = WORD(facts->vm, 0);
    if (!vm || !WORD(facts->late_class, 0) || (facts->find_tls && !has_own_context(walk, facts)))
        return false;
    if (!CALL(int, facts->has_lock, 0, 0) || !WORD(vm, facts->vm_heap))
        return false;
    walk->collections = WORD(WORD(vm, facts->vm_heap), facts->heap_collections);
    if (CALL(int, facts->is_collecting, 0, 0))
        return false;
    uint64_t self = CALL(uint64_t, facts->this_thread, 0, 0), thread = self ? WORD(self, DATA_POINTER) : 0;
    uint64_t context =
        thread && WORD(thread, THREAD_SELF) == self ? WORD(thread, facts->layout.thread_context) : 0;
    if (!context)
        return false;
    walk->own[FRAME] = WORD(context, CONTEXT_FRAME);
    walk->own[END] = WORD(context, CONTEXT_STACK) + 8 * WORD(context, CONTEXT_STACK_WORDS);
    return walk->own[FRAME] && walk->own[FRAME] >= WORD(context, CONTEXT_STACK);
}

static struct ruby_text text_of(const struct ruby_facts *facts, uint64_t value)
{
    if (value < 4096 || value % 8 || (WORD(value, 0) & T_MASK) != T_STRING)
        return (struct ruby_text){0};
    return ruby_text_of(&facts->layout, value, (const uint64_t *)value);
}

// Parts of the core are written in Ruby, in files called "<internal:array>" and so on.
static bool is_internal(struct ruby_text path)
{
    return path.size > 8 && WORD(path.bytes, 0) == WORD((uint64_t) "<internal:", 0);
}

static bool take_frame(struct script_walk *walk, const struct ruby_facts *facts, uint64_t frame)
{
    uint64_t pc = WORD(frame, FRAME_PC), code = WORD(frame, FRAME_CODE);
    if (!pc || !code || (WORD(code, 0) & CODE_MASK) != CODE_FLAGS)
        return false;
    // Compiled code stores its pc only before it calls out. The VM's bottom frame has no instructions.
    uint64_t body = WORD(code, CODE_BODY), position = (pc - WORD(body, BODY_INSTRUCTIONS)) / 8;
    if (!FIELD(uint32_t, body, BODY_WORDS) || position > FIELD(uint32_t, body, BODY_WORDS))
        return false;
    walk->own[PATH] = CALL(uint64_t, facts->path_of, code, 0);
    struct ruby_text path = text_of(facts, walk->own[PATH]);
    if (!path.size || is_internal(path))
        return false;
    walk->own[LINE] = CALL(uint32_t, facts->line_of, code, position);
    walk->own[LABEL] = walk->named ? CALL(uint64_t, facts->label_of, code, 0) : 0;
    struct ruby_text label = text_of(facts, walk->own[LABEL]);
    walk->key = script_mix(script_digest(path.bytes, path.size) + walk->own[LINE],
                           script_digest(label.bytes, label.size));
    return true;
}

bool script_next(struct script_walk *walk)
{
    const struct ruby_facts *facts = walk->facts;
    if (!walk->own[FRAME] && !begin(walk, facts))
        return false;
    // The last frame of every stack is a placeholder.
    for (uint64_t size = facts->layout.frame_bytes; walk->own[FRAME] + size < walk->own[END];) {
        walk->own[FRAME] += size;
        if (take_frame(walk, facts, walk->own[FRAME] - size))
            return true;
    }
    return false;
}

// Ruby's objects do not come from malloc, so its calls are too few to need a short cut.
uint64_t script_glance(__attribute__((unused)) const void *facts,
                       __attribute__((unused)) const uint64_t *known_pages)
{
    return 0;
}

void script_describe(const struct script_walk *walk, struct script_name *name)
{
    struct ruby_text path = text_of(walk->facts, walk->own[PATH]),
                     label = text_of(walk->facts, walk->own[LABEL]);
    name->line = (uint32_t)walk->own[LINE];
    script_append(name, path.bytes, path.size, SCRIPT_FILE_MAX);
    script_append(name, label.bytes, label.size, SCRIPT_FUNCTION_MAX);
}
