// The tables in which HotSpot describes itself, with the fields that lead to its flags and its heap.
#include "runtimes.h"

enum {
    FIELD_TYPE = 0,
    FIELD_NAME = 8,
    FIELD_OFFSET = 32,
    FIELD_ADDRESS = 40,
    FIELD_BYTES = 48,
    TYPE_ENTRY_NAME = 0,
    TYPE_ENTRY_SIZE = 32,
    TYPE_ENTRY_BYTES = 40,
    FLAG_ADDRESS = 0,
    FLAG_NAME = 8,
    FLAG_BYTES = 24,
    HEAP_RESERVED = 16,
};

static void export_word(const char *name, uint64_t value)
{
    model_put(model_export(name, WORD), value);
}

static uint64_t new_word(uint64_t value)
{
    uint64_t address = model_alloc(WORD);
    model_put(address, value);
    return address;
}

static uint64_t new_flags(void)
{
    static const struct {
        const char *name;
        bool value;
    } flags[] = {{"UseG1GC", true}, {"UseSerialGC", false}, {"DisableAttachMechanism", false}};
    uint64_t table = model_alloc((COUNT_OF(flags) + 1) * FLAG_BYTES);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        model_put(table + i * FLAG_BYTES + FLAG_NAME, model_text(flags[i].name));
        // A flag is one byte, and its neighbours are other variables.
        model_put(table + i * FLAG_BYTES + FLAG_ADDRESS, new_word(0xff00 | flags[i].value));
    }
    return table;
}

static uint64_t new_heap(void)
{
    uint64_t heap = model_alloc(HEAP_RESERVED + 2 * WORD);
    model_put(heap + HEAP_RESERVED, HOTSPOT_HEAP_START);
    model_put(heap + HEAP_RESERVED + WORD, HOTSPOT_HEAP_BYTES / WORD);
    return heap;
}

static void add_fields(const char *flag_type)
{
    uint64_t flags = new_word(new_flags()), heap = new_word(new_heap());
    const struct {
        const char *type, *name;
        uint64_t offset, address;
    } fields[] = {
        {"Klass", "_name", 24, 0}, // other types have fields of the same names
        {"PerfMemory", "_start", 0, new_word(0)},
        {flag_type, "flags", 0, flags},
        {flag_type, "_name", FLAG_NAME, 0},
        {flag_type, "_addr", FLAG_ADDRESS, 0},
        {"Universe", "_collectedHeap", 0, heap},
        {"CollectedHeap", "_reserved", HEAP_RESERVED, 0},
        {"MemRegion", "_start", 0, 0},
        {"MemRegion", "_word_size", WORD, 0},
    };
    uint64_t entry = model_alloc((COUNT_OF(fields) + 1) * FIELD_BYTES);
    export_word("gHotSpotVMStructs", entry);
    export_word("gHotSpotVMStructEntryArrayStride", FIELD_BYTES);
    export_word("gHotSpotVMStructEntryTypeNameOffset", FIELD_TYPE);
    export_word("gHotSpotVMStructEntryFieldNameOffset", FIELD_NAME);
    export_word("gHotSpotVMStructEntryOffsetOffset", FIELD_OFFSET);
    export_word("gHotSpotVMStructEntryAddressOffset", FIELD_ADDRESS);
    for (size_t i = 0; i < COUNT_OF(fields); i++, entry += FIELD_BYTES) {
        model_put(entry + FIELD_TYPE, model_text(fields[i].type));
        model_put(entry + FIELD_NAME, model_text(fields[i].name));
        model_put(entry + FIELD_OFFSET, fields[i].offset);
        model_put(entry + FIELD_ADDRESS, fields[i].address);
    }
}

static void add_types(const char *flag_type)
{
    uint64_t table = model_alloc(3 * TYPE_ENTRY_BYTES);
    export_word("gHotSpotVMTypes", table);
    export_word("gHotSpotVMTypeEntryArrayStride", TYPE_ENTRY_BYTES);
    export_word("gHotSpotVMTypeEntryTypeNameOffset", TYPE_ENTRY_NAME);
    export_word("gHotSpotVMTypeEntrySizeOffset", TYPE_ENTRY_SIZE);
    model_put(table + TYPE_ENTRY_NAME, model_text("AccessFlags"));
    model_put(table + TYPE_ENTRY_SIZE, 4);
    model_put(table + TYPE_ENTRY_BYTES + TYPE_ENTRY_NAME, model_text(flag_type));
    model_put(table + TYPE_ENTRY_BYTES + TYPE_ENTRY_SIZE, FLAG_BYTES);
}

struct target *hotspot_model(const char *flag_type)
{
    struct target *target = model_create((struct model_options){.library = "/jdk/lib/server/libjvm.so"});
    add_fields(flag_type);
    add_types(flag_type);
    return target;
}
