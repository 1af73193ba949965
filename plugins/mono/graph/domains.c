#include "mono/graph/domains.h"

#define DOMAIN_WORDS 96
#define VTABLE_DOMAIN_AT 16 // after the class and the collector's descriptor
#define PROBED_VTABLES 8
#define CHAIN_MAX 64
// A special static's offset has the block in its low bits, and a high bit that is set for a context's.
#define BLOCK_BITS 6
#define CONTEXT_BIT (1ULL << 31)

// The containers of Mono's own glib.
struct pointer_array {
    uint64_t items;
    uint32_t count;
};

struct hash_table {
    uint64_t hash_function, equal_function, buckets;
    uint32_t bucket_count;
};

struct hash_entry {
    uint64_t key, value, next;
};

static uint64_t read_word(const struct memory *memory, uint64_t address)
{
    uint64_t word = 0;
    return memory_read(memory, address, &word, sizeof word) ? word : 0;
}

static bool is_vtable(const struct memory *memory, uint64_t vtable, uint64_t domain)
{
    return read_word(memory, vtable + VTABLE_DOMAIN_AT) == domain;
}

static bool read_vtable_array(const struct memory *memory, uint64_t address, uint64_t domain,
                              struct pointer_array *array)
{
    bool valid = memory_read(memory, address, array, sizeof *array) && array->count >= PROBED_VTABLES;
    for (size_t i = 0; valid && i < PROBED_VTABLES; i++)
        valid = is_vtable(memory, read_word(memory, array->items + 8 * i), domain);
    return valid;
}

bool domain_list_vtables(const struct memory *memory, uint64_t domain, vtable_list *vtables, size_t limit)
{
    uint64_t words[DOMAIN_WORDS] = {0};
    memory_read_some(memory, domain, words, sizeof words);
    for (size_t word = 0; word < DOMAIN_WORDS; word++) {
        struct pointer_array array;
        if (!read_vtable_array(memory, words[word], domain, &array))
            continue;
        size_t count = MIN(array.count, limit - MIN(limit, vtables->count));
        scoped_free uint64_t *items = xcalloc(count + 1, sizeof *items);
        memory_read_some(memory, array.items, items, count * sizeof *items);
        for (size_t i = 0; i < count; i++)
            if (is_vtable(memory, items[i], domain))
                vec_push(vtables, items[i]);
        return true;
    }
    return false;
}

// In a table that hashes a pointer to its low half. 0 if the key is not there, or this is no such table.
static uint64_t look_up(const struct memory *memory, uint64_t address, uint64_t key)
{
    struct hash_table table;
    if (!memory_read(memory, address, &table, sizeof table) || !table.bucket_count)
        return 0;
    struct hash_entry entry = {
        .next = read_word(memory, table.buckets + 8ULL * ((uint32_t)key % table.bucket_count))};
    for (size_t i = 0; i < CHAIN_MAX && entry.next && memory_read(memory, entry.next, &entry, sizeof entry);
         i++)
        if (entry.key == key)
            return entry.value;
    return 0;
}

bool domain_find_thread_static(const struct memory *memory, uint64_t domain, uint64_t field,
                               struct static_place *slot)
{
    uint64_t words[DOMAIN_WORDS] = {0};
    memory_read_some(memory, domain, words, sizeof words);
    for (size_t word = 0; word < DOMAIN_WORDS; word++) {
        uint64_t value = words[word] ? look_up(memory, words[word], field) : 0;
        if (value && value < CONTEXT_BIT) {
            *slot = (struct static_place){.block = value % (1U << BLOCK_BITS),
                                          .offset = (uint32_t)value >> BLOCK_BITS};
            return true;
        }
    }
    return false;
}
