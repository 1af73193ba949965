// It walks the control frames itself: rb_profile_frames() gives an eval the file of the method around it.
#include "agent/stacks/reading.h"
#include "arch/cpu.h"
#include "ruby/layout.h"

enum {
    FRAME,
    END,
    CONTEXT,
    PATH, // 0 for the transient heap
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
    uint64_t variable = facts->find_tls ? CALL(uint64_t, facts->find_tls, facts->context_tls, 0)
                                        : cpu_thread_pointer() + facts->context_tls;
    uint64_t context = WORD(variable, 0);
    uint64_t thread = word_at(walk, context, facts->layout.context_thread);
    return word_at(walk, thread, facts->layout.thread_context) == context &&
           cpu_is_descriptor_of(word_at(walk, word_at(walk, thread, THREAD_NATIVE), facts->layout.native_id),
                                cpu_thread_pointer()) &&
           word_at(walk, word_at(walk, thread, THREAD_SELF), DATA_POINTER) == thread;
}

// In 2.7 one variable has the context of whichever thread runs, and a thread that has yet to start, or has
// ended, passes for the owner of the lock.
static bool owns_lock(const struct script_walk *walk, const struct ruby_facts *facts, uint64_t vm)
{
    return cpu_is_descriptor_of(word_at(walk, WORD(vm, VM_LOCK_OWNER), facts->layout.native_id),
                                cpu_thread_pointer());
}

// Without the VM's lock, or during a collection, objects may be moving. The order of the tests matters:
// each function crashes where the one before it says no. A context that does not point back at its thread, or
// has no whole number of frames, is not laid out as we thought.
static bool begin(struct script_walk *walk, const struct ruby_facts *facts)
{
    uint64_t vm = WORD(facts->vm, 0);
    if (!vm || !WORD(facts->late_class, 0) || (facts->context_tls && !has_own_context(walk, facts)))
        return false;
    if (facts->layout.version == 27 && !owns_lock(walk, facts, vm))
        return false;
    if (!CALL(int, facts->has_lock, 0, 0) || !WORD(vm, facts->vm_heap))
        return false;
    walk->collections = WORD(WORD(vm, facts->vm_heap), facts->heap_collections);
    if (CALL(int, facts->is_collecting, 0, 0))
        return false;
    uint64_t self = CALL(uint64_t, facts->this_thread, 0, 0), thread = self ? WORD(self, DATA_POINTER) : 0;
    uint64_t context =
        thread && WORD(thread, THREAD_SELF) == self ? WORD(thread, facts->layout.thread_context) : 0;
    if (word_at(walk, context, facts->layout.context_thread) != thread || !thread)
        return false;
    walk->own[CONTEXT] = context;
    walk->own[FRAME] = WORD(context, CONTEXT_FRAME);
    walk->own[END] = WORD(context, CONTEXT_STACK) + 8 * WORD(context, CONTEXT_STACK_WORDS);
    return walk->own[FRAME] && walk->own[FRAME] >= WORD(context, CONTEXT_STACK) &&
           (uint32_t)(walk->own[END] - walk->own[FRAME]) % facts->layout.frame_bytes == 0;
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
    return path.size > 10 && WORD(path.bytes, 0) == WORD((uint64_t) "<internal:", 0) &&
           FIELD(char, path.bytes, 9) == ':';
}

// Small arrays, hashes and variables begin in the transient heap. After a collection, a postponed job turns
// the collector off and moves the survivors to malloc. The line that it interrupts has no part in that.
static bool is_emptying_transient_heap(const struct script_walk *walk, const struct ruby_facts *facts)
{
    return facts->layout.has_transient_heap &&
           FIELD(uint32_t, walk->own[CONTEXT], facts->layout.context_blocked_interrupts) &
               POSTPONED_JOB_INTERRUPT &&
           FIELD(uint8_t, WORD(WORD(facts->vm, 0), facts->vm_heap), facts->layout.heap_flags) &
               HEAP_DONT_COLLECT;
}

// The pc has passed the instruction that runs, unless that is a leaf which lags. Of those, only `duphash` can
// both begin a statement and call malloc, for a large table. It is known by its operand, a Hash with no
// class.
static bool is_at_pc(const struct script_walk *walk, const struct ruby_facts *facts, uint64_t frame,
                     uint64_t words_left)
{
    if (!facts->layout.leaves_lag || frame != WORD(walk->own[CONTEXT], CONTEXT_FRAME) || words_left < 2)
        return false;
    uint64_t operand = WORD(WORD(frame, FRAME_PC), 8);
    return (word_at(walk, operand, 0) & (T_MASK | HASH_IS_LARGE)) == (T_HASH | HASH_IS_LARGE) &&
           !word_at(walk, operand, OBJECT_CLASS);
}

static bool take_frame(struct script_walk *walk, const struct ruby_facts *facts, uint64_t frame)
{
    uint64_t pc = WORD(frame, FRAME_PC), code = WORD(frame, FRAME_CODE);
    if (!pc || !code || (WORD(code, 0) & CODE_MASK) != CODE_FLAGS)
        return false;
    // Compiled code stores its pc only before it calls out. The VM's bottom frame has no instructions.
    uint64_t body = WORD(code, CODE_BODY), position = (pc - WORD(body, BODY_INSTRUCTIONS)) / 8;
    uint32_t words = FIELD(uint32_t, body, BODY_WORDS);
    if (!words || position > words)
        return false;
    walk->own[PATH] = CALL(uint64_t, facts->path_of, code, 0);
    struct ruby_text path = text_of(facts, walk->own[PATH]);
    if (!path.size || is_internal(path))
        return false;
    position -= position && !is_at_pc(walk, facts, frame, words - position);
    int32_t line = CALL(int32_t, facts->line_of, code, position);
    walk->own[LINE] = line < 0 ? 0 : (uint64_t)line; // an eval may count from any number
    walk->own[LABEL] = walk->named ? CALL(uint64_t, facts->label_of, code, 0) : 0;
    struct ruby_text label = text_of(facts, walk->own[LABEL]);
    walk->key = script_mix(script_digest(path.bytes, path.size) + walk->own[LINE],
                           script_digest(label.bytes, label.size));
    return true;
}

bool script_next(struct script_walk *walk)
{
    const struct ruby_facts *facts = walk->facts;
    if (!walk->own[FRAME]) {
        if (!begin(walk, facts))
            return false;
        if (is_emptying_transient_heap(walk, facts)) {
            walk->own[FRAME] = walk->own[END];
            walk->own[PATH] = walk->own[LABEL] = walk->own[LINE] = 0;
            walk->key = 1;
            return true;
        }
    }
    // The last frame of every stack is a placeholder.
    for (uint64_t size = facts->layout.frame_bytes; walk->own[FRAME] + size < walk->own[END];) {
        walk->own[FRAME] += size;
        if (take_frame(walk, facts, walk->own[FRAME] - size))
            return true;
    }
    return false;
}

// Ruby's objects do not come from malloc, so its calls are too few to need a short cut.
uint64_t script_top_frame_key(__attribute__((unused)) const void *facts,
                              __attribute__((unused)) const uint64_t *known_pages)
{
    return 0;
}

void script_describe(const struct script_walk *walk, struct script_name *name)
{
    static const char transient[] = "(transient heap)";
    struct ruby_text path = walk->own[PATH] ? text_of(walk->facts, walk->own[PATH])
                                            : (struct ruby_text){(uint64_t)transient, sizeof transient - 1};
    struct ruby_text label = text_of(walk->facts, walk->own[LABEL]);
    name->line = (uint32_t)walk->own[LINE];
    script_append(name, path.bytes, path.size, SCRIPT_FILE_MAX);
    script_append(name, label.bytes, label.size, SCRIPT_FUNCTION_MAX);
}
