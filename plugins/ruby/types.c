// `types`: reads the slots of the pages of Ruby's heap.
#include "base/progress.h"
#include "ruby/ruby.h"
#include "runtime/census.h"
#include "runtime/scripts.h"

#define ITEMS_MAX (1ULL << 40)
#define FROZEN (1U << 11)
#define STRING_NOT_OWNED USER_FLAG(18)
#define EMBEDDED USER_FLAG(1)
#define ARRAY_IS_ROOT USER_FLAG(12) // in 3.4; in 3.1 a root is known by being frozen
#define BIGNUM_EMBEDDED USER_FLAG(2)

enum {
    HASH_TABLE = 24, // where it is embedded
    SMALL_TABLE_BYTES = 128,
    TABLE_BYTES = 56,
    TABLE_BINS = 24,
    ENTRY_BYTES = 24,
    DIGIT_BYTES = 4,
};

struct amount {
    int64_t count, bytes;
};

struct scan {
    struct ruby ruby;
    struct space space;
    struct class_names names;
    struct map amounts; // by class field, plus 1
    uint64_t array_class, string_class;
    uint64_t *page;
};

// A table begins with three bytes: the logarithms of its entries, its bins, and the size of a bin. The first
// decides the others, so this is 0 for what is no table.
static uint64_t table_bytes(uint64_t head, bool has_bins)
{
    uint8_t entries = (uint8_t)head, bins = (uint8_t)(head >> 8), bin_size = (uint8_t)(head >> 16);
    if (entries >= 32 || bins != entries + 1 || bin_size != MIN(entries / 8, 2))
        return 0;
    return ((uint64_t)ENTRY_BYTES << entries) + (has_bins ? 1ULL << bins << bin_size : 0);
}

static uint64_t outer_table_bytes(struct space *space, uint64_t table)
{
    if (!table_bytes(space_word(space, table), false)) // it may be newer than our copy of its page
        space_forget(space, table, TABLE_BYTES);
    return TABLE_BYTES + table_bytes(space_word(space, table), space_word(space, table + TABLE_BINS));
}

static uint64_t hash_bytes(struct scan *scan, const uint64_t *slot, uint64_t slot_bytes)
{
    bool large = slot[0] & HASH_IS_LARGE;
    if (scan->ruby.layout->embeds_tables)
        return large && slot_bytes >= HASH_TABLE + TABLE_BYTES
                   ? table_bytes(slot[HASH_TABLE / 8], slot[(HASH_TABLE + TABLE_BINS) / 8])
                   : 0;
    if (!large)
        return slot[2] ? SMALL_TABLE_BYTES : 0;
    return outer_table_bytes(&scan->space, slot[2]);
}

// What an object owns outside its slot. Words 2 to 4 are the length, text and room of a string; the length,
// room and items of an array.
static uint64_t outer_bytes(struct scan *scan, const uint64_t *slot, uint64_t slot_bytes)
{
    const struct ruby_layout *layout = scan->ruby.layout;
    uint64_t flags = slot[0];
    switch (flags & T_MASK) {
    case T_STRING:
        return flags & STRING_ON_HEAP && !(flags & (layout->shared_flag | STRING_NOT_OWNED)) ? slot[4] + 1
                                                                                             : 0;
    case T_ARRAY: // one that others share counts them in place of its room
        return flags & (EMBEDDED | layout->shared_flag) ? 0 : 8 * MAX(slot[2], slot[3]);
    case T_HASH:
        return hash_bytes(scan, slot, slot_bytes);
    case T_STRUCT:
        return flags & layout->struct_embedded_flags ? 0 : 8 * slot[2];
    case T_BIGNUM:
        return flags & BIGNUM_EMBEDDED ? 0 : DIGIT_BYTES * slot[2];
    case T_OBJECT:
        return layout->minor == 1 && !(flags & EMBEDDED) ? 8 * (slot[2] & UINT32_MAX) : 0;
    default:
        return 0;
    }
}

static struct amount *amount_of(struct scan *scan, uint64_t klass)
{
    struct amount *amount = map_get(&scan->amounts, klass + 1);
    if (!amount)
        map_put(&scan->amounts, klass + 1, amount = xcalloc(1, sizeof *amount));
    return amount;
}

// To share its contents, as after `shift` or `dup`, an Array or String can hand them to a root that has no
// class. The root is the VM's, but the contents are still the program's.
static uint64_t class_of_contents(const struct scan *scan, uint64_t flags, uint64_t klass)
{
    if (!klass && (flags & T_MASK) == T_ARRAY && flags & (FROZEN | ARRAY_IS_ROOT))
        return scan->array_class;
    if (!klass && (flags & T_MASK) == T_STRING && flags & FROZEN)
        return scan->string_class;
    return klass;
}

static void count_slot(struct scan *scan, uint64_t address, uint64_t *slot, uint64_t slot_bytes)
{
    uint64_t outer = outer_bytes(scan, slot, slot_bytes);
    if (outer >= DOUBTFUL_BYTES) {
        space_forget(&scan->space, address, slot_bytes);
        space_read(&scan->space, address, slot, slot_bytes);
        outer = outer_bytes(scan, slot, slot_bytes);
    }
    enum ruby_type type = slot[0] & T_MASK;
    if (type == T_NONE || type == T_ZOMBIE || type == T_MOVED)
        return;
    uint64_t klass = type >= T_IMEMO ? 0 : slot[OBJECT_CLASS / 8];
    struct amount *amount = amount_of(scan, klass);
    amount->count++;
    amount->bytes += (int64_t)slot_bytes;
    if (outer && outer < ITEMS_MAX) // it may be half made
        amount_of(scan, class_of_contents(scan, slot[0], klass))->bytes += (int64_t)outer;
}

static void scan_page(void *context, const struct ruby_page *page)
{
    struct scan *scan = context;
    space_read(&scan->space, page->address, scan->page, scan->ruby.layout->page_bytes);
    for (uint64_t i = 0, at = page->first; i < page->slots; i++, at += page->slot_bytes)
        count_slot(scan, page->address + at, scan->page + at / 8, page->slot_bytes);
}

static void scan_deinit(struct scan *scan)
{
    map_each (entry, &scan->amounts)
        free(entry->value);
    map_deinit(&scan->amounts);
    space_close(&scan->space);
    free(scan->page);
}

bool ruby_types(struct target *target, const struct types_request *request, struct type_list *list,
                struct error *err)
{
    SCOPED(scan_deinit) struct scan scan = {0};
    if (!ruby_recognise(&target->modules, &scan.ruby, err))
        return error_wrap(err, "%s, so its objects cannot be read", err->cause);
    if (!space_open(&scan.space, &target->modules, OBJECT_READING, err) ||
        !class_names_init(&scan.names, &scan.ruby, &scan.space, err))
        return false;
    scan.array_class = space_word(&scan.space, scripts_variable(scan.ruby.module, "rb_cArray"));
    scan.string_class = space_word(&scan.space, scripts_variable(scan.ruby.module, "rb_cString"));
    scan.page = xmalloc(scan.ruby.layout->page_bytes);
    ruby_pages_each(scan.ruby.layout, &scan.space, scan_page, &scan);
    if (!scan.amounts.count && !progress_cancelled())
        return error_set(err, "this build of Ruby keeps its heap in a way that we do not know");
    map_each (entry, &scan.amounts) {
        const struct amount *amount = entry->value;
        scoped_free char *name = class_names_get(&scan.names, entry->key - 1);
        if (amount->count) // else it is no class that has instances, and the heap is damaged
            type_list_add_live(list, name, amount->count, amount->bytes);
    }
    return census_finish(&list->notes, request, &scan.space, err);
}
