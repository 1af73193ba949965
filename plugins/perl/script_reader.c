// Perl counts no references from its stacks, and leaves a thread's pointer to an interpreter that it has
// freed. So every pointer is checked before it is followed.
#include "agent/stacks/reading.h"
#include "arch/cpu.h"
#include "perl/layout.h"
#include "perl/structures.h"

enum {
    STACK, // 1 after the last
    TOP,
    NEXT_STATEMENT,
    STATEMENT,
    FILE_SIZE,
    SUB_NAME
};

enum {
    CONTEXTS_MAX = 1000, // loops and blocks, between two calls
    FILE_SIZE_MAX = 4096,
    NAME_SIZE_MAX = 2048, // so that it lies on two pages at most
};

// In place of a name.
#define IN_EVAL 1
#define IN_FORMAT 2

static inline uint32_t half_at(const struct script_walk *walk, uint64_t base, uint64_t offset)
{
    return (uint32_t)(word_at(walk, base, offset & ~7ULL) >> offset % 8 * 8);
}

static void enter_stack(struct script_walk *walk, uint64_t stack)
{
    int32_t top = (int32_t)half_at(walk, stack, STACK_TOP);
    int32_t limit = (int32_t)half_at(walk, stack, STACK_LIMIT);
    walk->own[STACK] = stack && perl_stack_is_sound(top, limit) ? stack : 1;
    walk->own[TOP] = (uint64_t)top;
}

static inline uint64_t own_interpreter(const struct perl_facts *facts)
{
    if (facts->globals) {
        bool is_alone = facts->single_threaded && FIELD(uint8_t, facts->single_threaded, 0);
        return is_alone ||
                       perl_runs_on(WORD(facts->jump_buffer, 0), (uint64_t)&is_alone, cpu_thread_pointer())
                   ? facts->globals
                   : 0;
    }
    if (unlikely(!WORD(facts->first_interpreter, 0))) // the key is not made yet
        return 0;
    return ((uint64_t(*)(uint32_t))facts->get_specific)(FIELD(uint32_t, facts->thread_key, 0));
}

static inline bool points_to_array(const struct script_walk *walk, uint64_t interpreter, uint64_t place)
{
    return (half_at(walk, word_at(walk, interpreter, place), HEAD_FLAGS) & FLAG_KIND) == KIND_ARRAY;
}

// Perl drops its main package before it frees its stacks. The two arrays confirm a layout that may have been
// chosen before there was an interpreter to look at.
static inline bool is_running(const struct script_walk *walk, const struct perl_facts *facts,
                              uint64_t interpreter)
{
    return word_at(walk, interpreter, facts->at.main_package) &&
           (facts->globals || (points_to_array(walk, interpreter, facts->at.stack - 8) &&
                               points_to_array(walk, interpreter, facts->at.stack + 8)));
}

static bool begin(struct script_walk *walk, const struct perl_facts *facts)
{
    uint64_t interpreter = own_interpreter(facts);
    if (!is_running(walk, facts, interpreter))
        return false;
    walk->own[NEXT_STATEMENT] = word_at(walk, interpreter, facts->at.statement);
    walk->own[STACK] = 1;
    if (walk->named)
        enter_stack(walk, word_at(walk, interpreter, facts->at.stack));
    return true;
}

// The next context that a call, a format or an eval has made, or 0.
static uint64_t next_call(struct script_walk *walk, const struct perl_facts *facts)
{
    for (int steps = 0; walk->own[STACK] != 1 && steps < CONTEXTS_MAX; steps++) {
        if ((int64_t)walk->own[TOP] < 0) {
            enter_stack(walk, word_at(walk, walk->own[STACK], STACK_PREVIOUS));
            continue;
        }
        uint64_t context =
            word_at(walk, walk->own[STACK], STACK_CONTEXTS) + walk->own[TOP]-- * facts->context_bytes;
        if (perl_context_is_call(word_at(walk, context, 0)))
            return context;
    }
    return 0;
}

// A shared name, which begins with the hash of its text and its size.
static uint64_t name_of(const struct script_walk *walk, const struct perl_facts *facts, uint64_t context)
{
    uint64_t kind = WORD(context, 0) & CONTEXT_KIND_MASK;
    if (kind != CONTEXT_OF_SUB)
        return kind == CONTEXT_OF_EVAL ? IN_EVAL : IN_FORMAT;
    uint64_t body = word_at(walk, word_at(walk, context, facts->context_sub), 0);
    uint64_t name = word_at(walk, body, CODE_NAME);
    if (half_at(walk, body, CODE_FLAGS) & CODE_HAS_NO_GLOB)
        return name;
    return word_at(walk, word_at(walk, name, 0), GLOB_NAME);
}

// Mixes the name into the key as it looks for its end, a word at a time.
static inline uint64_t digest_file(struct script_walk *walk, uint64_t key, uint64_t file)
{
    uint64_t size = 0, zeros, word = word_at(walk, file, 0);
    while (!(zeros = (word - 0x0101010101010101) & ~word & 0x8080808080808080) && size < FILE_SIZE_MAX) {
        key = script_mix(key, word);
        size += 8;
        word = (file + size) % 4096 ? WORD(file, size) : word_at(walk, file, size);
    }
    walk->key = script_mix(key, word & (zeros ^ (zeros - 1)));
    return zeros ? size + (uint64_t)__builtin_ctzll(zeros) / 8 : size;
}

// Without threads this is the name of a glob.
static inline uint64_t file_of(const struct script_walk *walk, uint64_t statement)
{
    uint64_t file = word_at(walk, statement, STATEMENT_FILE);
    if (!((const struct perl_facts *)walk->facts)->globals)
        return file;
    return word_at(walk, word_at(walk, file, 0), GLOB_NAME) + KEY_TEXT;
}

// Moves to the context that the statement runs in. Gives a key for the name of its function.
static uint64_t step_out(struct script_walk *walk, const struct perl_facts *facts)
{
    uint64_t context = next_call(walk, facts);
    uint64_t name = walk->own[SUB_NAME] = context ? name_of(walk, facts, context) : 0;
    walk->own[NEXT_STATEMENT] = word_at(walk, context, CONTEXT_STATEMENT);
    return name <= IN_FORMAT ? name : word_at(walk, name, 0);
}

bool script_next(struct script_walk *walk)
{
    const struct perl_facts *facts = walk->facts;
    if (!walk->own[STACK] && !begin(walk, facts))
        return false;
    uint64_t statement = walk->own[STATEMENT] = walk->own[NEXT_STATEMENT];
    uint32_t line = half_at(walk, statement, STATEMENT_LINE);
    if (!line)
        return false;
    walk->own[SUB_NAME] = walk->own[NEXT_STATEMENT] = 0;
    uint64_t key = script_mix(line, walk->named ? step_out(walk, facts) : 0);
    walk->own[FILE_SIZE] = digest_file(walk, key, file_of(walk, statement));
    return walk->own[FILE_SIZE] != 0;
}

// Not 0 if some byte is 0.
static inline uint64_t zero_bytes(uint64_t word)
{
    return (word - 0x0101010101010101) & ~word & 0x8080808080808080;
}

// Whole aligned pieces: what follows the text can only make its key change when it need not.
static inline uint64_t mix_in_file(const uint64_t *known_pages, uint64_t key, uint64_t file)
{
    for (uint64_t at = file; page_is_known(known_pages, at) && at - file < FILE_SIZE_MAX;) {
        do {
            key = script_mix(key ^ WORD(at, 0), WORD(at, 8));
            if (zero_bytes(WORD(at, 0)) | zero_bytes(WORD(at, 8)))
                return key;
        } while ((at += 16) % 4096);
    }
    return 0;
}

static inline uint64_t known_word(const uint64_t *known_pages, uint64_t address)
{
    return likely(address % 8 == 0 && page_is_known(known_pages, address)) ? WORD(address, 0) : 0;
}

uint64_t script_top_frame_key(const void *its_facts, const uint64_t *known_pages)
{
    const struct perl_facts *facts = its_facts;
    uint64_t interpreter = own_interpreter(facts);
    if (unlikely(!interpreter || !known_word(known_pages, interpreter + facts->at.main_package)))
        return 0;
    uint64_t statement = known_word(known_pages, interpreter + facts->at.statement),
             line = statement + STATEMENT_LINE, file = statement + STATEMENT_FILE;
    if (unlikely(statement % 8 || (line ^ file) >> 12 || !page_is_known(known_pages, line)))
        return 0;
    uint64_t text = WORD(file, 0);
    if (facts->globals)
        text = known_word(known_pages, known_word(known_pages, text) + GLOB_NAME) + KEY_TEXT;
    return unlikely(text % 16)
               ? 0
               : mix_in_file(known_pages, FIELD(uint32_t, line, 0) * 0x9e3779b97f4a7c15ULL, text);
}

static void append_function(const struct script_walk *walk, struct script_name *name)
{
    static const char eval[] = "(eval)", format[] = "(format)";
    uint64_t sub = walk->own[SUB_NAME], text = sub + KEY_TEXT, size = half_at(walk, sub, KEY_LENGTH);
    if (sub == IN_EVAL)
        script_append(name, (uint64_t)eval, sizeof eval - 1, SCRIPT_FUNCTION_MAX);
    else if (sub == IN_FORMAT)
        script_append(name, (uint64_t)format, sizeof format - 1, SCRIPT_FUNCTION_MAX);
    else if (!size || size > NAME_SIZE_MAX || !walk->readable(text + size + 1))
        return;
    else if (FIELD(uint8_t, text, size + 1) & KEY_IS_UTF8)
        script_append(name, text, size, SCRIPT_FUNCTION_MAX);
    else
        script_append_characters(name, (struct script_text){.characters = text, .length = size, .width = 1},
                                 SCRIPT_FUNCTION_MAX);
}

void script_describe(const struct script_walk *walk, struct script_name *name)
{
    const struct perl_facts *facts = walk->facts;
    uint64_t statement = walk->own[STATEMENT], size = walk->own[FILE_SIZE];
    uint64_t prefix = facts->globals && size >= FILE_GLOB_PREFIX ? FILE_GLOB_PREFIX : 0;
    uint32_t line = FIELD(uint32_t, statement, STATEMENT_LINE);
    name->line = line == NO_LINE ? 0 : line;
    uint64_t file = file_of(walk, statement);
    if (file)
        script_append(name, file + prefix, size - prefix, SCRIPT_FILE_MAX);
    append_function(walk, name);
}
