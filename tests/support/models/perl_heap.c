// A Perl heap of one arena. `%main::cache` has one string, and `&main::run` has captured `my @log`, which has
// a reference to a scalar. An array that is blessed into `main` refers to itself. The interpreter has two
// globs and its table of keys.
#include "perl_heap.h"

#include <string.h>

#define ARENA_HEADS 24
#define INTERPRETER_BYTES 512
#define KEYS_PLACE 144
#define GLOBS_PLACE 400

static uint64_t next_head;

static uint64_t new_value(uint32_t flags, uint64_t body, uint64_t payload)
{
    uint64_t head = next_head += HEAD_BYTES;
    model_put(head, body);
    model_put_number(head + 8, 1, 4);
    model_put_number(head + 12, flags, 4);
    model_put(head + 16, payload);
    return head;
}

static uint64_t new_words(const uint64_t *words, size_t count)
{
    uint64_t start = model_alloc(count * WORD);
    for (size_t i = 0; i < count; i++)
        model_put(start + i * WORD, words[i]);
    return start;
}

#define WORDS(...) new_words((const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))
#define AT(offset) [(offset) / WORD]

static uint64_t new_key(const char *text)
{
    uint64_t key = model_alloc(ENTRY_BYTES + KEY_TEXT + strlen(text) + 2) + ENTRY_BYTES;
    model_put(key - WORD, 1);
    model_put_number(key + KEY_LENGTH, strlen(text), 4);
    model_put_bytes(key + KEY_TEXT, text, strlen(text) + 1);
    return key;
}

static uint64_t new_array(uint64_t element)
{
    uint64_t block = WORDS(element);
    return new_value(KIND_ARRAY | FLAG_OWNS_ELEMENTS, WORDS(AT(ARRAY_BLOCK) = block), block);
}

static uint64_t new_glob(uint64_t package, uint64_t key, unsigned slot, uint64_t value)
{
    uint64_t slots = WORDS(AT(SLOTS_FILE) = new_key("app.pl"));
    model_put(slots + slot, value);
    model_put_number(slots + SLOTS_USERS, 1, 4);
    return new_value(KIND_GLOB | FLAG_HAS_SLOTS, WORDS(AT(GLOB_NAME) = key, AT(GLOB_PACKAGE) = package),
                     slots);
}

static uint64_t new_glob_entry(uint64_t next, uint64_t package, const char *name, unsigned slot,
                               uint64_t value)
{
    uint64_t key = new_key(name);
    return WORDS(next, key, new_glob(package, key, slot, value));
}

static uint64_t new_cache(void)
{
    uint64_t body = WORDS(AT(STRING_LENGTH) = 4, AT(STRING_CAPACITY) = 5);
    uint64_t text = new_value(KIND_STRING | FLAG_STRING, body, model_text("page"));
    return new_value(KIND_HASH, WORDS(AT(HASH_KEYS) = 1, 0), WORDS(WORDS(0, new_key("key"), text)));
}

static uint64_t new_sub(const struct perl_version *version)
{
    uint64_t name = model_alloc(version->lexical_flags + 1U),
             number = new_value(KIND_INTEGER | FLAG_INTEGER, 0, 7);
    model_put(name + LEXICAL_TEXT, model_text("@log"));
    model_put_number(name + version->lexical_flags, LEXICAL_IS_CAPTURED, 1);
    uint64_t pad = new_array(new_array(new_value(KIND_INTEGER | FLAG_REFERENCE, 0, number)));
    uint64_t pads = WORDS(1, WORDS(WORDS(0, WORDS(name)), pad));
    return new_value(
        KIND_CODE, WORDS(AT(CODE_FILE) = model_text("app.pl"), AT(CODE_PADS) = pads, AT(CODE_DEPTH) = 0), 0);
}

static void add_cycle(uint64_t package)
{
    uint64_t reference = new_value(KIND_INTEGER | FLAG_REFERENCE, 0, 0), array = new_array(reference);
    model_put(reference + 16, array);
    model_put_number(array + 12, KIND_ARRAY | FLAG_OWNS_ELEMENTS | FLAG_BLESSED, 4);
    model_put(model_get(array) + BODY_PACKAGE, package);
    model_put(model_get(array) + BODY_MAGIC, WORDS(AT(MAGIC_POINTER) = 0));
}

// With one bucket.
static uint64_t new_package(const struct perl_version *version, uint64_t *buckets)
{
    uint64_t name = new_key("main");
    *buckets = WORDS(AT(WORD + EXTENSION_NAME) = version->extends_buckets ? name : 0,
                     AT(WORD + EXTENSION_METHOD_ORDER) = 0);
    uint64_t body = WORDS(AT(HASH_BYTES + EXTENSION_NAME) = version->extends_buckets ? 0 : name,
                          AT(HASH_BYTES + EXTENSION_METHOD_ORDER) = 0);
    return new_value(KIND_HASH | FLAG_EXTENDED, body, *buckets);
}

uint64_t perl_interpreter_model(unsigned version, bool threads)
{
    static const char *const globals[] = {"PL_curcop",       "PL_curstackinfo", "PL_defstash",
                                          "PL_sv_arenaroot", "PL_savestack",    "PL_savestack_ix",
                                          "PL_tmps_stack",   "PL_tmps_ix",      "PL_top_env",
                                          "PL_origfilename", "PL_main_cv"};
    const char *options = threads ? " MULTIPLICITY USE_ITHREADS" : " PERLIO_LAYERS";
    strcpy((char *)model_export("PL_bincompat_options", strlen(options) + 1), options);
    model_export("perl_construct", WORD);
    model_set(model_export("PL_version", WORD), version);
    uint64_t interpreter = model_alloc(INTERPRETER_BYTES);
    if (threads) {
        model_export("PL_thr_key", WORD);
        model_set(model_export("PL_interp_size", WORD), INTERPRETER_BYTES);
        model_put(model_export("PL_curinterp", WORD), interpreter);
        return interpreter;
    }
    model_define("PL_curinterp", interpreter);
    model_put(interpreter, model_alloc(WORD));
    model_define("PL_strtab", interpreter + KEYS_PLACE);
    for (size_t i = 0; i < COUNT_OF(globals); i++)
        model_define(globals[i], interpreter + (i + 1) * WORD);
    return interpreter;
}

struct target *perl_heap_model(unsigned version, bool threads)
{
    struct target *target = model_create((struct model_options){.library = "/lib/libperl.so"});
    uint64_t interpreter = perl_interpreter_model(version, threads), buckets;
    struct perl_build build;
    if (!perl_recognise(scripts_interpreter(&target->modules, &perl_probe), &build, ERROR_LOGGED))
        abort();
    next_head = model_alloc((size_t)ARENA_HEADS * HEAD_BYTES);
    model_put(interpreter + build.at.arenas, next_head);
    model_put(next_head, 0);
    model_put_number(next_head + 8, ARENA_HEADS, 4);
    uint64_t package = new_package(build.version, &buckets);
    uint64_t entry = new_glob_entry(0, package, "cache", SLOTS_HASH, new_cache());
    model_put(buckets, new_glob_entry(entry, package, "run", SLOTS_CODE, new_sub(build.version)));
    model_put(interpreter + build.at.main_package, package);
    model_put(interpreter + KEYS_PLACE, new_value(KIND_HASH, WORDS(AT(HASH_LAST_BUCKET) = 0), 0));
    model_put(interpreter + GLOBS_PLACE, new_glob(package, new_key("INC"), SLOTS_HASH, 0));
    model_put(interpreter + GLOBS_PLACE + WORD, new_glob(package, new_key("\b"), SLOTS_HASH, 0));
    add_cycle(package);
    return target;
}
