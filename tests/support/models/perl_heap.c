// A Perl heap of one arena. `%main::cache` has one string, and `&main::run` has captured `my @log`, which has
// a reference to a scalar. An array that is blessed into `main` refers to itself.
#include "perl_heap.h"

#include "perl/versions.h"

#include <string.h>

#define ARENA_HEADS 24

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

static uint64_t new_glob_entry(uint64_t next, uint64_t package, const char *name, unsigned slot,
                               uint64_t value)
{
    uint64_t key = new_key(name), slots = WORDS(AT(SLOTS_FILE) = new_key("app.pl"));
    model_put(slots + slot, value);
    model_put_number(slots + SLOTS_USERS, 1, 4);
    uint64_t body = WORDS(AT(GLOB_NAME) = key, AT(GLOB_PACKAGE) = package);
    return WORDS(next, key, new_value(KIND_GLOB | FLAG_HAS_SLOTS, body, slots));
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

struct target *perl_heap_model(bool newest)
{
    struct target *target = model_create((struct model_options){.library = "/lib/libperl.so"});
    uint64_t size = newest ? 3776 : 3768, interpreter = model_alloc(size);
    model_export("perl_construct", WORD);
    model_set(model_export("PL_version", WORD), newest ? 44 : 36);
    model_set(model_export("PL_interp_size", WORD), size);
    model_put(model_export("PL_curinterp", WORD), interpreter);
    const struct perl_version *version =
        perl_recognise(scripts_interpreter(&target->modules, &perl_probe), ERROR_LOGGED);
    next_head = model_alloc((size_t)ARENA_HEADS * HEAD_BYTES);
    model_put(interpreter + version->arenas, next_head);
    model_put(next_head, 0);
    model_put_number(next_head + 8, ARENA_HEADS, 4);
    uint64_t buckets = WORDS(0), body = WORDS(AT(HASH_NAME) = new_key("main"), AT(HASH_METHOD_ORDER) = 0);
    uint64_t package = new_value(KIND_HASH | FLAG_EXTENDED, body, buckets);
    uint64_t entry = new_glob_entry(0, package, "cache", SLOTS_HASH, new_cache());
    model_put(buckets, new_glob_entry(entry, package, "run", SLOTS_CODE, new_sub(version)));
    model_put(interpreter + version->main_package, package);
    add_cycle(package);
    return target;
}
