#include "java_script.h"

#include "jvm/layout.h"

#include <string.h>

#define THREAD_IN_NATIVE 4
#define SEGMENT_SHIFT 7
#define BLOB_SEGMENTS 4
#define BLOB_BYTES (BLOB_SEGMENTS << SEGMENT_SHIFT)
#define BLOBS 2
#define INTERPRETER (MODEL_HEAP + BLOBS * BLOB_BYTES)
#define INTERPRETER_BYTES 256
#define CALL_STUB_RETURN (INTERPRETER + INTERPRETER_BYTES)
#define BYTECODES 400
#define FRAME_WORDS 4

// Offsets in an nmethod.
enum {
    AT_PCS = 128,
    AT_SCOPES = 192,
    AT_METADATA = 224,
    AT_CODE = 256,
};

SCRIPT_READER(jvm);

// clang-format off
// The VM tells its own offsets, so any will do.
static const struct jvm_facts offsets = {
    .anchor = 16, .thread_state = 44, .last_java_sp = 0, .last_java_pc = 8, .last_java_fp = 16, .wrapper_anchor = 8,
    .stub_buffer = 8, .buffer_limit = 20, .array_length = 0, .array_data = 8,
    .heap_low = 16, .heap_high = 24, .segment_map = 32, .log2_segment_size = 44, .block_bytes = 16,
    .blob_name = 8, .frame_size = 20, .immutable_data = 24, .mutable_data = 32, .method = 40, .code = 48, .scopes = 56,
    .pcs = 64, .pcs_end = 68, .metadata = 72, .orig_pc_offset = 76,
    .pc_desc_bytes = 12, .pc_offset = 0, .scope_decode_offset = 4,
    .const_method = 8, .const_method_bytes = 32, .constants = 8, .flags = 20, .code_size = 22, .name_index = 26,
    .pool_bytes = 32, .pool_holder = 8, .source_file_name_index = 18, .class_name = 24, .symbol_length = 4, .symbol_body = 6,
};
// clang-format on

static struct jvm_facts facts;
static uint64_t thread_variable;

static uint64_t get_specific(uint32_t key)
{
    (void)key;
    return model_get(thread_variable);
}

static uint64_t new_word(uint64_t value)
{
    uint64_t address = model_alloc(WORD);
    model_put(address, value);
    return address;
}

static uint64_t new_symbol(const char *text)
{
    uint64_t symbol = model_alloc(facts.symbol_body + strlen(text));
    model_put_number(symbol + facts.symbol_length, strlen(text), 2);
    model_put_bytes(symbol + facts.symbol_body, text, strlen(text));
    return symbol;
}

// HotSpot's UNSIGNED5, for a number that takes one byte or two.
static void put_number(uint64_t *at, unsigned number)
{
    unsigned low_codes = 192 - facts.excluded_bytes;
    if (number >= low_codes) {
        model_put_number((*at)++, 192 + (number - low_codes) % 64, 1);
        number = (number - low_codes) / 64;
    }
    model_put_number((*at)++, number + facts.excluded_bytes, 1);
}

// Its bytecodes are on `line`, from the 10th on the next, and from the 300th two further. `file` may be NULL.
static uint64_t new_method(const char *class_name, const char *name, const char *file, unsigned line)
{
    uint64_t method = model_alloc(16), class = model_alloc(32),
             pool = model_alloc(facts.pool_bytes + 3 * WORD);
    uint64_t code = model_alloc(facts.const_method_bytes + BYTECODES + 16);
    model_put(class + facts.class_name, new_symbol(class_name));
    model_put(pool + facts.pool_holder, class);
    model_put(pool + facts.pool_bytes + WORD, new_symbol(name));
    model_put(pool + facts.pool_bytes + 2 * WORD, file ? new_symbol(file) : 0);
    model_put_number(pool + facts.source_file_name_index, file ? 2 : 0, 2);
    model_put(method + facts.const_method, code);
    model_put(code + facts.constants, pool);
    model_put_number(code + facts.name_index, 1, 2);
    model_put_number(code + facts.code_size, BYTECODES, 2);
    model_put_number(code + facts.flags, line != 0, 2);
    uint64_t at = code + facts.const_method_bytes + BYTECODES;
    const unsigned steps[][2] = {{0, line}, {10, 1}, {290, 2}};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        bool is_short = steps[i][0] < 32 && steps[i][1] < 7;
        model_put_number(at++, is_short ? steps[i][0] << 3 | steps[i][1] : 0xff, 1);
        for (size_t half = 0; !is_short && half < 2; half++)
            put_number(&at, 2 * steps[i][half]);
    }
    model_put_number(at, 0, 1);
    return method;
}

static void add_code_heap(void)
{
    uint64_t heaps = model_alloc(16), heap = model_alloc(48), map = model_alloc(BLOBS * BLOB_SEGMENTS);
    uint64_t queue = model_alloc(24);
    for (unsigned segment = 0; segment < BLOBS * BLOB_SEGMENTS; segment++)
        model_put_number(map + segment, segment % BLOB_SEGMENTS != 0, 1);
    model_put(heap + facts.heap_low, MODEL_HEAP);
    model_put(heap + facts.heap_high, INTERPRETER);
    model_put(heap + facts.segment_map, map);
    model_put_number(heap + facts.log2_segment_size, SEGMENT_SHIFT, 4);
    model_put_number(heaps + facts.array_length, 1, 4);
    model_put(heaps + facts.array_data, new_word(heap));
    model_put(queue + facts.stub_buffer, INTERPRETER);
    model_put_number(queue + facts.buffer_limit, INTERPRETER_BYTES, 4);
    facts.code_heaps = new_word(heaps);
    facts.interpreter = new_word(queue);
    facts.call_stub_return = new_word(CALL_STUB_RETURN);
}

static uint64_t new_blob(unsigned index, const char *kind, uint64_t method)
{
    uint64_t blob = MODEL_HEAP + index * BLOB_BYTES + facts.block_bytes;
    model_put(blob + facts.blob_name, model_text(kind));
    model_put_number(blob + facts.frame_size, FRAME_WORDS, 4);
    model_put(blob + facts.method, method);
    return blob;
}

// Describes three return addresses, and gives the one in the inlined method.
static uint64_t add_tables(uint64_t nmethod, uint64_t outer, uint64_t inner)
{
    uint64_t tables = facts.is_split ? model_alloc(AT_CODE) : nmethod;
    uint64_t scopes = facts.is_split ? AT_PCS + 3 * facts.pc_desc_bytes : AT_SCOPES;
    model_put(nmethod + facts.immutable_data, tables);
    model_put(nmethod + facts.mutable_data, tables);
    model_put(nmethod + facts.code, (facts.is_split ? 0 : nmethod) + AT_CODE);
    model_put(nmethod + facts.scopes, (facts.is_split ? 0 : nmethod) + scopes);
    model_put_number(nmethod + facts.pcs, AT_PCS, 4);
    model_put_number(nmethod + facts.pcs_end, AT_PCS + 3 * facts.pc_desc_bytes, 4);
    model_put_number(nmethod + facts.metadata, AT_METADATA, 4);
    model_put_number(nmethod + facts.orig_pc_offset, WORD, 4);
    model_put(tables + AT_METADATA, outer);
    model_put(tables + AT_METADATA + WORD, inner);
    // A scope is its caller's offset, a method and a bytecode. The last two count from 1.
    const unsigned numbers[] = {0, 0, 1, 6, 1, 2, 351};
    uint64_t at = tables + scopes;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put_number(&at, numbers[i]);
    for (unsigned i = 0; i < 3; i++) {
        uint64_t entry = tables + AT_PCS + i * facts.pc_desc_bytes;
        model_put_number(entry + facts.pc_offset, 20 * (i + 1), 4);
        model_put_number(entry + facts.scope_decode_offset, i == 2 ? 4 : 1, 4);
    }
    return nmethod + AT_CODE + 60;
}

static void put_anchor(uint64_t anchor, uint64_t sp, uint64_t fp, uint64_t pc)
{
    model_put(anchor + facts.last_java_sp, sp);
    model_put(anchor + facts.last_java_fp, fp);
    model_put(anchor + facts.last_java_pc, pc);
}

// Gives the frame pointer of the call stub, which leads to the interpreted frame.
static uint64_t add_outer_frames(struct script_model *model)
{
    uint64_t method = new_method("Shop", "main", NULL, 1000), wrapper = model_alloc(32);
    uint64_t sp = model_alloc(16 * WORD) + WORD, fp = sp + 10 * WORD,
             stub_fp = model_alloc(8 * WORD) + 6 * WORD;
    model_put(sp - WORD, INTERPRETER + 100);
    model_put(fp - 3 * WORD, method);
    model_put(model->frame = fp - 8 * WORD,
              model_get(method + facts.const_method) + facts.const_method_bytes + 10);
    model_put(fp - WORD, fp + 2 * WORD);
    model_put(fp, 0);
    model_put(fp + WORD, 0);
    put_anchor(wrapper + facts.wrapper_anchor, sp, fp, 0);
    model_put(stub_fp - 6 * WORD, wrapper);
    return stub_fp;
}

static void add_frames(struct script_model *model, uint64_t anchor, bool deoptimised)
{
    uint64_t native =
        new_blob(0, "native nmethod", new_method("java/util/zip/Deflater", "init", "Deflater.java", 0));
    uint64_t serve = new_method("org/shop/Server", "serve", "Server.java", 30),
             nmethod = new_blob(1, "nmethod", serve);
    uint64_t pc = add_tables(nmethod, serve, new_method("org/shop/Größe", "packReply", "Reply.java", 10));
    uint64_t sp = model_alloc(2 * FRAME_WORDS * WORD), caller_sp = sp + FRAME_WORDS * WORD;
    put_anchor(anchor, sp, 0, native + AT_CODE);
    model_put(caller_sp - WORD, deoptimised ? pc + 100 : pc);
    model_put(caller_sp + WORD, deoptimised ? pc : 0);
    model_put(caller_sp + (FRAME_WORDS - 1) * WORD, CALL_STUB_RETURN);
    model_put(caller_sp + (FRAME_WORDS - 2) * WORD, add_outer_frames(model));
}

struct script_model java_script_model(unsigned variant)
{
    struct script_model model = {.target = model_create((struct model_options){.library = "/lib/libjvm.so"}),
                                 .reader = &reader};
    uint64_t thread = model_alloc(48);
    facts = offsets;
    facts.is_split = facts.excluded_bytes = (variant & JAVA_SPLIT) != 0;
    facts.get_specific = (uint64_t)get_specific;
    facts.thread_key = new_word(1);
    facts.java_thread_vtable = model_export("_ZTV10JavaThread", WORD);
    model_put(thread, facts.java_thread_vtable);
    model_put_number(model.state = thread + facts.thread_state, THREAD_IN_NATIVE, 4);
    model.thread = thread_variable = new_word(thread);
    add_code_heap();
    add_frames(&model, thread + facts.anchor, variant & JAVA_DEOPTIMISED);
    memcpy(model.facts, &facts, sizeof facts);
    return model;
}
