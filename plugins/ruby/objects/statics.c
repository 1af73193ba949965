#include "ruby/objects/statics.h"

#include "allocators/search.h"
#include "ruby/objects/slots.h"
#include "ruby/objects/symbols.h"

#include <string.h>

#define ENTRIES_TRIED 4
#define GLOBAL_ENTRY_ID 8

// The serial number of an operator is its character.
static bool names_operators(struct ruby_reader *reader)
{
    scoped_free char *name = ruby_serial_name(reader, '+');
    return name && strcmp(name, "+") == 0;
}

static void look_for_symbols(void *context, __attribute__((unused)) uint64_t address, const uint64_t *words,
                             size_t count)
{
    struct ruby_reader *reader = context;
    for (size_t i = 0; i < count && !reader->symbols; i++) {
        reader->symbols = words[i];
        if (!words[i] || !names_operators(reader))
            reader->symbols = 0;
    }
}

static bool is_global_table(struct ruby_reader *reader, uint64_t table)
{
    struct cursor first = cursor_on_id_table(reader, table);
    if (!cursor_next(&first) || ruby_serial(ruby_word(reader, first.value + GLOBAL_ENTRY_ID)) != first.key)
        return false;
    scoped_free char *name = ruby_serial_name(reader, first.key);
    return name && *name == '$';
}

// An entry may be on its way in or out, so one good one will do.
static bool is_generic_table(struct ruby_reader *reader, uint64_t table)
{
    struct cursor entry = cursor_on_st_table(reader, table);
    struct ruby_object object;
    for (int tried = 0; tried < ENTRIES_TRIED && cursor_next(&entry); tried++)
        if (ruby_object_read(reader, entry.key, &object) && ruby_has_generic_variables(reader, &object) &&
            entry.value % WORD == 0 && maps_find(&reader->space.smaps.maps, entry.value) &&
            (ruby_object_read(reader, entry.value, &object) ? ruby_is_variable_store(reader, &object)
                                                            : reader->layout->version < 40))
            return true;
    return false;
}

static void look_for_variables(void *context, __attribute__((unused)) uint64_t address, const uint64_t *words,
                               size_t count)
{
    struct ruby_reader *reader = context;
    for (size_t i = 0; i < count; i++) {
        if (!reader->globals && is_global_table(reader, words[i]))
            reader->globals = words[i];
        if (!reader->generic_table && is_generic_table(reader, words[i]))
            reader->generic_table = words[i];
    }
}

void statics_find_tables(struct ruby_reader *reader)
{
    search_variables(&reader->space, reader->ruby.module, look_for_symbols, reader);
    search_variables(&reader->space, reader->ruby.module, look_for_variables, reader);
    cursor_each (entry, cursor_on_st_table(reader, reader->generic_table))
        if (entry.value)
            map_put(&reader->generic, entry.key, (void *)entry.value);
}
