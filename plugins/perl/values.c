#include "perl/values.h"

#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "graph/bits.h"

#include <string.h>

#define KEY_TEXT_MAX 200
#define GLIMPSE_MAX 60
#define BLOCK_BYTES_MIN 32UL

// What no package's address can be.
enum {
    TYPE_REFERENCE = PERL_KINDS,
    TYPE_PAD,
    PLAIN_TYPES
};

static const char *const plain_types[PLAIN_TYPES] = {
    [0] = "SCALAR",         [KIND_REGEXP] = "REGEXP", [KIND_GLOB] = "GLOB",     [KIND_LVALUE] = "LVALUE",
    [KIND_ARRAY] = "ARRAY", [KIND_HASH] = "HASH",     [KIND_CODE] = "CODE",     [KIND_FORMAT] = "FORMAT",
    [KIND_IO] = "IO",       [KIND_OBJECT] = "OBJECT", [TYPE_REFERENCE] = "REF", [TYPE_PAD] = PAD_TYPE,
};

uint64_t perl_block_bytes(uint64_t request)
{
    return MAX(round_up(request + WORD, 2 * WORD), BLOCK_BYTES_MIN);
}

// A shared key follows an entry of the table of keys, whose last word counts its users.
uint64_t perl_key_share(struct perl_heap *heap, uint64_t key)
{
    uint64_t length = perl_number(heap, key, KEY_LENGTH, 4), bytes = KEY_TEXT + length + 2;
    if (!key || length > MIN(heap->writable_bytes, INT32_MAX))
        return 0;
    if (perl_number(heap, key, bytes - 1, 1) & KEY_IS_UNSHARED)
        return perl_block_bytes(bytes);
    return perl_block_bytes(ENTRY_BYTES + bytes) / MAX(space_word(&heap->space, key - WORD), 1);
}

static void set_buffer(struct perl_heap *heap, struct value *value, uint64_t start, uint64_t bytes)
{
    if (!start || !bytes || bytes > heap->writable_bytes)
        return;
    value->buffer = start;
    value->buffer_bytes = perl_block_bytes(bytes);
}

static void set_table(struct value *value, uint64_t start, uint64_t words)
{
    value->table = start;
    value->table_words = words <= value->buffer_bytes / WORD ? words : 0;
}

// What was cut from the front of a string is recorded just before it: in a byte, or else in a word.
static uint64_t chopped_bytes(struct perl_heap *heap, uint64_t text)
{
    uint64_t bytes = space_number(&heap->space, text - 1, 1);
    if (!bytes)
        space_read(&heap->space, text - 1 - WORD, &bytes, WORD);
    return bytes;
}

static void measure_text(struct perl_heap *heap, struct value *value)
{
    uint64_t text = value->head.payload, capacity = perl_word(heap, value->head.body, STRING_CAPACITY);
    uint32_t flags = value->head.flags;
    if (!capacity && (flags & (FLAG_COPY_ON_WRITE | FLAG_STATIC_TEXT)) == FLAG_COPY_ON_WRITE && text)
        value->bytes += perl_key_share(heap, text - KEY_TEXT);
    if (!capacity)
        return;
    uint64_t chopped = flags & FLAG_CHOPPED ? chopped_bytes(heap, text) : 0;
    set_buffer(heap, value, text - chopped, capacity + chopped);
    unsigned others = flags & FLAG_COPY_ON_WRITE ? (unsigned)perl_number(heap, text, capacity - 1, 1) : 0;
    value->sharers = others && value->buffer ? others + 1 : 0;
}

// A copy of a pattern borrows its mother's text.
static void measure_old_pattern(struct perl_heap *heap, struct value *value)
{
    uint64_t body = value->head.body;
    value->head.payload = perl_word(heap, body, STRING_CAPACITY); // where later versions have it
    if (!perl_word(heap, body, REGEXP_MOTHER))
        set_buffer(heap, value, value->head.payload, perl_word(heap, body, STRING_LENGTH) + 1);
}

static uint64_t extension_bytes(const struct perl_heap *heap, const struct value *value)
{
    bool extended = value->kind == KIND_HASH && value->head.flags & FLAG_EXTENDED;
    return extended ? heap->build.version->hash_extension_bytes : 0;
}

static void measure_buffer(struct perl_heap *heap, struct value *value)
{
    const struct perl_version *version = heap->build.version;
    uint64_t body = value->head.body, payload = value->head.payload;
    if (value->kind == KIND_ARRAY) {
        uint64_t block = perl_word(heap, body, ARRAY_BLOCK);
        set_buffer(heap, value, block, payload - block + (perl_word(heap, body, ARRAY_LIMIT) + 1) * WORD);
        set_table(value, payload, perl_word(heap, body, ARRAY_LAST) + 1);
    } else if (value->kind == KIND_HASH || value->kind == KIND_OBJECT) {
        bool hash = value->kind == KIND_HASH;
        uint64_t words = perl_word(heap, body, hash ? HASH_LAST_BUCKET : OBJECT_LAST) + 1;
        set_buffer(heap, value, hash ? payload : perl_word(heap, body, OBJECT_FIELDS),
                   words * WORD + (version->extends_buckets ? extension_bytes(heap, value) : 0));
        set_table(value, value->buffer, words);
    } else if (value->kind == KIND_REGEXP && version->pattern_in_body) {
        measure_old_pattern(heap, value);
    } else if (head_is_glob(&value->head)) {
        set_buffer(heap, value, payload, SLOTS_BYTES);
        value->buffer_bytes /= MAX(perl_number(heap, payload, SLOTS_USERS, 4), 1);
    } else if (value->kind >= KIND_STRING && value->kind != KIND_IO && !head_is_reference(&value->head) &&
               !(value->kind == KIND_LVALUE && value->head.flags & FLAG_FAKE)) { // that one is a pattern
        measure_text(heap, value);
    }
}

static uint64_t body_bytes(const struct perl_heap *heap, const struct value *value)
{
    static const uint8_t by_kind[PERL_KINDS] = BODY_BYTES;
    const struct perl_version *version = heap->build.version;
    if (value->kind == KIND_REGEXP)
        return version->regexp_bytes;
    return by_kind[value->kind] + (version->extends_buckets ? 0 : extension_bytes(heap, value));
}

static bool read_once(struct perl_heap *heap, uint64_t address, struct value *value)
{
    *value = (struct value){.address = address};
    if (!space_read(&heap->space, address, &value->head, HEAD_BYTES) || !head_is_used(&value->head))
        return false;
    value->kind = value->head.flags & FLAG_KIND;
    value->bytes = HEAD_BYTES + body_bytes(heap, value);
    measure_buffer(heap, value);
    value->bytes += value->sharers ? 0 : value->buffer_bytes;
    return true;
}

bool perl_read_value_again(struct perl_heap *heap, uint64_t address, struct value *value)
{
    space_forget(&heap->space, address, HEAD_BYTES);
    space_forget(&heap->space, space_word(&heap->space, address), ARRAY_BLOCK + WORD);
    return read_once(heap, address, value);
}

bool perl_read_value(struct perl_heap *heap, uint64_t address, struct value *value)
{
    return read_once(heap, address, value) &&
           (value->buffer_bytes < DOUBTFUL_BYTES || perl_read_value_again(heap, address, value));
}

// Perl's text is UTF-8 or Latin-1, and may hold zeros.
static char *read_text(struct perl_heap *heap, uint64_t address, size_t length, bool utf8)
{
    uint8_t bytes[KEY_TEXT_MAX];
    length = MIN(length, sizeof bytes);
    if (!space_read(&heap->space, address, bytes, length))
        return NULL;
    char *text = xcalloc(2 * length + 1, 1), *end = text;
    for (size_t i = 0; i < length; i++) {
        if (!bytes[i])
            end = stpcpy(end, "\\0");
        else if (utf8)
            *end++ = (char)bytes[i];
        else
            end += utf8_encode(bytes[i], end);
    }
    return text;
}

char *perl_key_text(struct perl_heap *heap, uint64_t key)
{
    uint64_t length = perl_number(heap, key, KEY_LENGTH, 4);
    if (!key || length > INT32_MAX)
        return NULL;
    return read_text(heap, key + KEY_TEXT, length,
                     perl_number(heap, key, KEY_TEXT + length + 1, 1) & KEY_IS_UTF8);
}

uint64_t perl_hash_extension(struct perl_heap *heap, const struct head *hash)
{
    return heap->build.version->extends_buckets
               ? hash->payload + (perl_word(heap, hash->body, HASH_LAST_BUCKET) + 1) * WORD
               : hash->body + HASH_BYTES;
}

uint64_t perl_package_key(struct perl_heap *heap, uint64_t package)
{
    struct head head;
    space_read(&heap->space, package, &head, sizeof head);
    if ((head.flags & (FLAG_KIND | FLAG_EXTENDED)) != (KIND_HASH | FLAG_EXTENDED))
        return 0;
    uint64_t extension = perl_hash_extension(heap, &head), name = perl_word(heap, extension, EXTENSION_NAME);
    return perl_number(heap, extension, EXTENSION_NAME_COUNT, 4) ? perl_word(heap, name, 0) : name;
}

uint64_t perl_integer(struct perl_heap *heap, const struct value *value)
{
    return value->kind == KIND_INTEGER ? value->head.payload
                                       : perl_word(heap, value->head.body, SCALAR_INTEGER);
}

uint64_t perl_type_key(struct perl_heap *heap, const struct value *value)
{
    uint64_t package = value->kind >= KIND_MAGICAL && value->head.flags & FLAG_BLESSED
                           ? perl_word(heap, value->head.body, BODY_PACKAGE)
                           : 0;
    if (package >= PLAIN_TYPES)
        return package;
    if (head_is_reference(&value->head))
        return TYPE_REFERENCE;
    struct arena_slot slot =
        value->kind == KIND_ARRAY ? perl_slot(heap, value->address) : (struct arena_slot){0};
    if (slot.arena && bit_is_set(slot.arena->pads, slot.index))
        return TYPE_PAD;
    bool was_glob = value->kind == KIND_GLOB && !head_is_glob(&value->head);
    return value->kind <= KIND_MAGICAL || was_glob ? 0 : value->kind;
}

char *perl_type_name(struct perl_heap *heap, const struct value *value)
{
    uint64_t key = perl_type_key(heap, value);
    return key < PLAIN_TYPES ? xstrdup(plain_types[key])
                             : perl_key_text(heap, perl_package_key(heap, key)) ?: xstrdup("__ANON__");
}

static char *glimpse_scalar(struct perl_heap *heap, const struct value *value)
{
    const struct head *head = &value->head;
    if (head_is_reference(head))
        return xasprintf("%s to %#lx", head->flags & FLAG_WEAK ? "weak reference" : "reference",
                         head->payload);
    if (head->flags & FLAG_STRING || value->kind == KIND_REGEXP) {
        uint64_t length = perl_word(heap, head->body, STRING_LENGTH);
        scoped_free char *text =
            read_text(heap, head->payload, MIN(length, GLIMPSE_MAX), head->flags & FLAG_UTF8);
        return text ? xasprintf("\"%s%s\"", text, length > GLIMPSE_MAX ? "..." : "") : NULL;
    }
    if (head->flags & FLAG_NUMBER) {
        uint64_t bits =
            value->kind < KIND_STRING ? head->payload : perl_word(heap, head->body, SCALAR_NUMBER);
        double number = 0;
        memcpy(&number, &bits, sizeof number);
        return xasprintf("%.15g", number);
    }
    if (head->flags & FLAG_INTEGER)
        return head->flags & FLAG_UNSIGNED ? xasprintf("%lu", perl_integer(heap, value))
                                           : xasprintf("%ld", (int64_t)perl_integer(heap, value));
    return xstrdup("undef");
}

static char *counted(uint64_t count, const char *noun)
{
    return xasprintf("%s %s%s", format_count((int64_t)MIN(count, INT64_MAX)).text, noun,
                     count == 1 ? "" : "s");
}

char *perl_glimpse(struct perl_heap *heap, const struct value *value)
{
    if (value->kind == KIND_HASH)
        return counted(perl_word(heap, value->head.body, HASH_KEYS), "key");
    if (value->kind == KIND_ARRAY || value->kind == KIND_OBJECT)
        return counted(value->table_words, value->kind == KIND_ARRAY ? "element" : "field");
    return value->kind < KIND_ARRAY && !head_is_glob(&value->head) ? glimpse_scalar(heap, value) : NULL;
}
