#include "jvm/hotspot/perfdata.h"

#include <string.h>

#define PERFDATA_BYTES_MAX (2 * MIB) // the most that the VM allows

struct prologue {
    uint8_t magic[4], little_endian, major, minor, accessible;
    uint32_t used, overflow;
    uint64_t modified;
    uint32_t first_entry, entries;
};

struct entry {
    uint32_t size, name_offset, vector_length;
    uint8_t type, flags, units, variability;
    uint32_t value_offset;
};

void perfdata_read(struct perfdata *data, const struct hotspot *vm)
{
    *data = (struct perfdata){.address = hotspot_word(vm, 0, "PerfMemory", "_start")};
    uint64_t size = hotspot_word(vm, 0, "PerfMemory", "_top") - data->address;
    if (data->address && size && size <= PERFDATA_BYTES_MAX) {
        data->bytes = xmalloc(size);
        data->size = memory_read_some(&vm->modules->memory, data->address, data->bytes, size);
    }
}

void perfdata_deinit(struct perfdata *data)
{
    free(TAKE(data->bytes));
}

// The offset of the value, or 0; `room` gets the bytes from there to the end of the entry.
static size_t find(const struct perfdata *data, const char *name, uint8_t type, size_t *room)
{
    struct prologue prologue;
    struct entry entry;
    if (data->size < sizeof prologue)
        return 0;
    memcpy(&prologue, data->bytes, sizeof prologue);
    if (memcmp(prologue.magic, "\xca\xfe\xc0\xc0", 4) != 0 || !prologue.little_endian || prologue.major != 2)
        return 0;
    size_t name_bytes = strlen(name) + 1;
    for (size_t at = prologue.first_entry; at + sizeof entry <= data->size; at += entry.size) {
        memcpy(&entry, data->bytes + at, sizeof entry);
        if (entry.size < sizeof entry || entry.size > data->size - at || entry.value_offset > entry.size)
            return 0;
        *room = entry.size - entry.value_offset;
        if (entry.type == type && entry.name_offset + name_bytes <= entry.size &&
            memcmp(data->bytes + at + entry.name_offset, name, name_bytes) == 0)
            return at + entry.value_offset;
    }
    return 0;
}

uint64_t perfdata_counter(const struct perfdata *data, const char *name)
{
    size_t room = 0, at = find(data, name, 'J', &room);
    return at && room >= sizeof(uint64_t) ? data->address + at : 0;
}

char *perfdata_text(const struct perfdata *data, const char *name)
{
    size_t room = 0, at = find(data, name, 'B', &room);
    return at ? xasprintf("%.*s", (int)strnlen((const char *)data->bytes + at, room), data->bytes + at)
              : NULL;
}
