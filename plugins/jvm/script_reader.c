// The Java frames of a thread that has called native code, or the VM. It starts at the frame that the thread
// noted as it left Java. Those frames cannot return meanwhile, and keep their methods and code alive.
#include "agent/stacks/reading.h"
#include "arch/cpu.h"
#include "jvm/frame_slots.h"
#include "jvm/layout.h"

#define FACTS ((const struct jvm_facts *)walk->facts)

#define STEPS_MAX 16 // over stubs, from one Java frame to the next
#define CODE_HEAPS_MAX 8
#define SEGMENT_HOPS_MAX 4096
#define FREE_SEGMENT 0xff
#define HAS_LINES 1
#define LONG_LINE_STEP 0xff
#define LOW_CODES 192 // a byte below this ends a compressed number
#define NO_BCI UINT32_MAX

enum {
    THREAD_IN_NATIVE = 4,
    THREAD_IN_VM = 6,
};

// `script_walk.own`: the next frame of the stack, and then the Java frame that the walk stands at.
enum {
    OWN_SP,
    OWN_FP,
    OWN_PC,    // 0 at the end
    OWN_SCOPE, // within a compiled frame, where the next of its inlined methods is described; else 0
    OWN_METHOD,
    OWN_BCI,
};

static __attribute__((noinline)) uint64_t word(const struct script_walk *walk, uint64_t base, int64_t offset)
{
    uint64_t address = base + (uint64_t)offset;
    if (base < 4096 || address % 8)
        return 0;
    for (unsigned i = 0; i < ARCHIVE_RANGES && FACTS->archives[i].bytes; i++)
        if (address - FACTS->archives[i].start < FACTS->archives[i].bytes)
            return WORD(address, 0);
    return word_at(walk, address, 0);
}

// The bytes from `offset` to the end of their word, to be cut to the field's size.
static uint64_t part(const struct script_walk *walk, uint64_t base, uint64_t offset)
{
    uint64_t address = base + offset;
    return base < 4096 ? 0 : word(walk, address & ~7ULL, 0) >> address % 8 * 8;
}

// With -XX:UseBranchProtection it is signed.
static uint64_t return_address(const struct script_walk *walk, uint64_t base, int64_t offset)
{
    return cpu_return_address(word(walk, base, offset));
}

static uint32_t take_number(const struct script_walk *walk, uint64_t *at)
{
    uint32_t sum = 0;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        uint8_t byte = (uint8_t)part(walk, (*at)++, 0);
        sum += (uint32_t)(byte - FACTS->excluded_bytes) << shift;
        if (byte < LOW_CODES)
            break;
    }
    return sum;
}

static uint32_t take_signed(const struct script_walk *walk, uint64_t *at)
{
    uint32_t number = take_number(walk, at);
    return number >> 1 ^ -(number & 1);
}

static void start_at(struct script_walk *walk, uint64_t anchor)
{
    uint64_t sp = word(walk, anchor, FACTS->last_java_sp);
    walk->own[OWN_SP] = sp ?: 1;
    walk->own[OWN_FP] = word(walk, anchor, FACTS->last_java_fp);
    walk->own[OWN_PC] =
        sp ? return_address(walk, anchor, FACTS->last_java_pc) ?: return_address(walk, sp, -8) : 0;
    walk->own[OWN_SCOPE] = 0;
}

static bool start(struct script_walk *walk)
{
    uint64_t thread =
        ((uint64_t(*)(uint32_t))FACTS->get_specific)((uint32_t)part(walk, FACTS->thread_key, 0));
    if (word(walk, thread, 0) != FACTS->java_thread_vtable)
        return false;
    uint32_t state = (uint32_t)part(walk, thread, FACTS->thread_state);
    start_at(walk, thread + FACTS->anchor);
    return state == THREAD_IN_NATIVE || state == THREAD_IN_VM;
}

static bool is_interpreted(const struct script_walk *walk, uint64_t pc)
{
    uint64_t queue = word(walk, FACTS->interpreter, 0);
    return pc - word(walk, queue, FACTS->stub_buffer) < (uint32_t)part(walk, queue, FACTS->buffer_limit);
}

// A byte for each segment of a code heap says how far to go back towards the start of its block.
static uint64_t blob_in(const struct script_walk *walk, uint64_t heap, uint64_t pc)
{
    uint64_t low = word(walk, heap, FACTS->heap_low), map = word(walk, heap, FACTS->segment_map);
    unsigned shift = part(walk, heap, FACTS->log2_segment_size) & 31;
    if (pc < low || pc >= word(walk, heap, FACTS->heap_high))
        return 0;
    uint64_t segment = (pc - low) >> shift;
    for (unsigned hops = 0; hops < SEGMENT_HOPS_MAX; hops++) {
        uint8_t back = (uint8_t)part(walk, map, segment);
        if (!back)
            return low + (segment << shift) + FACTS->block_bytes;
        if (back == FREE_SEGMENT || back > segment)
            break;
        segment -= back;
    }
    return 0;
}

static uint64_t blob_at(const struct script_walk *walk, uint64_t pc)
{
    uint64_t heaps = word(walk, FACTS->code_heaps, 0), items = word(walk, heaps, FACTS->array_data), blob = 0;
    uint32_t count = (uint32_t)part(walk, heaps, FACTS->array_length);
    for (uint32_t i = 0; !blob && i < count && i < CODE_HEAPS_MAX; i++)
        blob = blob_in(walk, word(walk, items, 8L * i), pc);
    return blob;
}

static bool is_named(const struct script_walk *walk, uint64_t blob, const char *name)
{
    for (uint64_t text = word(walk, blob, FACTS->blob_name); (char)part(walk, text++, 0) == *name;)
        if (!*name++)
            return true;
    return false;
}

static uint64_t table_of(const struct script_walk *walk, uint64_t nmethod, uint16_t block, uint16_t member)
{
    return (FACTS->is_split ? word(walk, nmethod, block) : nmethod) + (uint32_t)part(walk, nmethod, member);
}

// Where the innermost method at a return address is described, or 0.
static uint32_t scope_at(const struct script_walk *walk, uint64_t nmethod, uint64_t pc)
{
    uint64_t code = FACTS->is_split ? nmethod + (uint32_t)part(walk, nmethod, FACTS->code)
                                    : word(walk, nmethod, FACTS->code);
    uint64_t first = table_of(walk, nmethod, FACTS->immutable_data, FACTS->pcs);
    uint64_t end = table_of(walk, nmethod, FACTS->immutable_data, FACTS->pcs_end);
    for (uint64_t low = 0, high = (uint32_t)(end - first) / (FACTS->pc_desc_bytes ?: 1); low < high;) {
        uint64_t middle = (low + high) / 2, entry = first + middle * FACTS->pc_desc_bytes;
        int64_t offset = (int32_t)part(walk, entry, FACTS->pc_offset);
        if (offset == (int64_t)(pc - code))
            return (uint32_t)part(walk, entry, FACTS->scope_decode_offset);
        if (offset < (int64_t)(pc - code))
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

static void read_scope(struct script_walk *walk, uint64_t nmethod)
{
    uint64_t *own = walk->own;
    if (!own[OWN_SCOPE]) // a frame that is to be deoptimised returns elsewhere, and keeps its true address
        own[OWN_SCOPE] =
            scope_at(walk, nmethod, own[OWN_PC])
                ?: scope_at(walk, nmethod,
                            word(walk, own[OWN_SP], (int32_t)part(walk, nmethod, FACTS->orig_pc_offset)));
    if (!own[OWN_SCOPE]) {
        own[OWN_METHOD] = word(walk, nmethod, FACTS->method);
        return;
    }
    uint64_t at =
        own[OWN_SCOPE] + (FACTS->is_split ? table_of(walk, nmethod, FACTS->immutable_data, FACTS->scopes)
                                          : word(walk, nmethod, FACTS->scopes));
    own[OWN_SCOPE] = take_number(walk, &at);
    uint64_t metadata = table_of(walk, nmethod, FACTS->mutable_data, FACTS->metadata);
    own[OWN_METHOD] = word(walk, metadata, 8 * ((int64_t)take_number(walk, &at) - 1));
    own[OWN_BCI] = (take_number(walk, &at) ?: 1) - 1;
}

static void step_compiled(struct script_walk *walk)
{
    uint64_t *own = walk->own, blob = blob_at(walk, own[OWN_PC]);
    int32_t words = (int32_t)part(walk, blob, FACTS->frame_size);
    if (words > 0 && is_named(walk, blob, "nmethod"))
        read_scope(walk, blob);
    else if (words > 0 && is_named(walk, blob, "native nmethod"))
        own[OWN_METHOD] = word(walk, blob, FACTS->method);
    if (words > 0 && own[OWN_SCOPE])
        return;
    own[OWN_SP] += 8ULL * (uint32_t)words;
    own[OWN_PC] = words > 0 ? return_address(walk, own[OWN_SP], -8) : 0;
    own[OWN_FP] = words > 0 ? word(walk, own[OWN_SP], -16) : 0;
}

static void step_interpreted(struct script_walk *walk)
{
    uint64_t *own = walk->own, fp = own[OWN_FP];
    own[OWN_METHOD] = word(walk, fp, 8L * SLOT_METHOD);
    own[OWN_BCI] = word(walk, fp, 8L * SLOT_BCP) - word(walk, own[OWN_METHOD], FACTS->const_method) -
                   FACTS->const_method_bytes;
    own[OWN_SP] = word(walk, fp, 8L * SLOT_SENDER_SP) ?: 1;
    own[OWN_PC] = return_address(walk, fp, 8L * SLOT_RETURN);
    own[OWN_FP] = word(walk, fp, 0);
}

struct method {
    uint64_t code, pool; // its ConstMethod and ConstantPool
    uint64_t name, class_name;
};

static uint64_t symbol_in_pool(const struct script_walk *walk, uint64_t pool, uint16_t index)
{
    return index ? word(walk, pool, FACTS->pool_bytes + 8L * index) : 0;
}

static struct method current_method(const struct script_walk *walk)
{
    struct method method = {.code = word(walk, walk->own[OWN_METHOD], FACTS->const_method)};
    method.pool = word(walk, method.code, FACTS->constants);
    method.name = symbol_in_pool(walk, method.pool, (uint16_t)part(walk, method.code, FACTS->name_index));
    method.class_name = word(walk, word(walk, method.pool, FACTS->pool_holder), FACTS->class_name);
    return method;
}

// An unloaded class leaves its addresses to the next. A symbol begins with a count of references, which
// changes, and then has a hash and its length.
static uint64_t symbol_key(const struct script_walk *walk, uint64_t symbol)
{
    return script_mix(symbol, word(walk, symbol, 0) >> 16);
}

bool script_next(struct script_walk *walk)
{
    uint64_t *own = walk->own;
    if (!own[OWN_SP] && !start(walk))
        return false;
    own[OWN_METHOD] = 0;
    own[OWN_BCI] = NO_BCI;
    for (unsigned steps = 0; !own[OWN_METHOD] && own[OWN_PC] && steps < STEPS_MAX; steps++) {
        if (is_interpreted(walk, own[OWN_PC]))
            step_interpreted(walk);
        else if (own[OWN_PC] == word(walk, FACTS->call_stub_return, 0)) // native code has called Java
            start_at(walk, word(walk, own[OWN_FP], 8L * SLOT_CALL_WRAPPER) + FACTS->wrapper_anchor);
        else
            step_compiled(walk);
    }
    struct method method = current_method(walk);
    if (own[OWN_BCI] >= (uint16_t)part(walk, method.code, FACTS->code_size))
        own[OWN_BCI] = NO_BCI;
    walk->key = script_mix(script_mix(own[OWN_METHOD], own[OWN_BCI]) + symbol_key(walk, method.name),
                           symbol_key(walk, method.class_name));
    return method.name && method.class_name;
}

// The table follows the bytecode, as steps of the index and the line.
static uint32_t line_of(const struct script_walk *walk, uint64_t code, uint32_t wanted)
{
    uint64_t at = code + FACTS->const_method_bytes + (uint16_t)part(walk, code, FACTS->code_size);
    uint32_t bci = 0, line = 0, best_bci = 0, best_line = 0;
    if (wanted == NO_BCI || !(part(walk, code, FACTS->flags) & HAS_LINES))
        return 0;
    for (uint32_t steps = 0, step; steps < UINT16_MAX && (step = (uint8_t)part(walk, at++, 0)); steps++) {
        bci += step == LONG_LINE_STEP ? take_signed(walk, &at) : step >> 3;
        line += step == LONG_LINE_STEP ? take_signed(walk, &at) : step & 7;
        if (bci == wanted)
            return line;
        if (bci < wanted && bci >= best_bci) {
            best_bci = bci;
            best_line = line;
        }
    }
    return best_line;
}

// Of one that is longer than `limit`, the end says more.
static void append_symbol(const struct script_walk *walk, struct script_name *name, uint64_t symbol,
                          uint32_t limit)
{
    uint32_t length = (uint16_t)part(walk, symbol, FACTS->symbol_length);
    for (uint32_t at = length > limit ? length - limit : 0; at < length; at++) {
        char character = (char)part(walk, symbol, FACTS->symbol_body + at);
        name->text[name->size++] = character == '/' ? '.' : character ?: '?';
    }
}

void script_describe(const struct script_walk *walk, struct script_name *name)
{
    struct method method = current_method(walk);
    uint64_t file =
        symbol_in_pool(walk, method.pool, (uint16_t)part(walk, method.pool, FACTS->source_file_name_index));
    name->line = line_of(walk, method.code, (uint32_t)walk->own[OWN_BCI]);
    append_symbol(walk, name, file ?: method.class_name, SCRIPT_FUNCTION_MAX);
    for (const char *ending = ".class"; !file && *ending; ending++)
        name->text[name->size++] = *ending;
    name->size++;
    // The file's name is short, so the method's has the room that a path would take.
    append_symbol(walk, name, method.class_name, SCRIPT_FILE_MAX - SCRIPT_FUNCTION_MAX - 10);
    name->text[name->size++] = '.';
    append_symbol(walk, name, method.name, SCRIPT_FUNCTION_MAX);
    name->size++;
}

uint64_t script_top_frame_key(const void *facts, const uint64_t *known_pages)
{
    (void)facts, (void)known_pages;
    return 0;
}
