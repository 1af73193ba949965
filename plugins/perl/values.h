// One value: its size, its type and its contents.
#pragma once

#include "perl/heap.h"

#define SHARED_TEXT_TYPE "(shared string)"
#define PAD_TYPE "(pad)"

struct value {
    uint64_t address;
    struct head head;
    enum perl_kind kind;
    uint64_t bytes;                // its head and body, and the buffer unless `sharers` is set
    uint64_t buffer, buffer_bytes; // a block from malloc, or 0
    unsigned sharers;              // if several strings share the buffer until one is changed: how many
    uint64_t table, table_words;   // an array's elements, a hash's buckets or an object's fields
};

// False if no value is there now. The address is not checked against the arenas.
bool perl_read_value(struct perl_heap *heap, uint64_t address, struct value *value);
// The same, from the process and not from the cache.
bool perl_read_value_again(struct perl_heap *heap, uint64_t address, struct value *value);

// What a request takes from glibc's malloc, with the header.
uint64_t perl_block_bytes(uint64_t request);
// One user's part of a hash key, which Perl keeps once for all of them.
uint64_t perl_key_share(struct perl_heap *heap, uint64_t key);
// A new string in UTF-8, which may be cut short; NULL if it cannot be read.
char *perl_key_text(struct perl_heap *heap, uint64_t key);
// Where the extension of a hash with FLAG_EXTENDED is.
uint64_t perl_hash_extension(struct perl_heap *heap, const struct head *hash);
// The key that names a package, or 0 if this is no package.
uint64_t perl_package_key(struct perl_heap *heap, uint64_t package);
uint64_t perl_integer(struct perl_heap *heap, const struct value *value);

// Equal for the values that have one type's name, which takes longer to find.
uint64_t perl_type_key(struct perl_heap *heap, const struct value *value);
// A new string, as `ref` gives for a reference to the value: its package, or HASH, SCALAR and so on.
char *perl_type_name(struct perl_heap *heap, const struct value *value);
// A new string, or NULL.
char *perl_glimpse(struct perl_heap *heap, const struct value *value);

static inline bool kind_has_pads(unsigned kind)
{
    return kind == KIND_CODE || kind == KIND_FORMAT;
}

static inline bool head_is_glob(const struct head *head)
{
    unsigned kind = head->flags & FLAG_KIND;
    return (kind == KIND_GLOB || kind == KIND_LVALUE) &&
           (head->flags & (FLAG_STRING | FLAG_HAS_SLOTS)) == FLAG_HAS_SLOTS;
}

static inline bool head_is_reference(const struct head *head)
{
    return (head->flags & FLAG_KIND) < KIND_ARRAY && head->flags & FLAG_REFERENCE;
}
