#include "ruby/objects/open.h"

#include "arch/loads.h"
#include "ruby/objects/class_names.h"
#include "ruby/objects/statics.h"
#include "runtime/census.h"
#include "runtime/scripts.h"

#define READINGS_MAX 8 // of each word that the process can write

// The function that gives a shape ends by loading the list. From 4.0 a variable begins with it.
static uint64_t find_shapes(struct ruby_reader *reader)
{
    if (reader->layout->version >= 40)
        return ruby_word(reader, scripts_variable(reader->ruby.module, "rb_shape_tree"));
    struct load loads[LOADS_MAX];
    size_t count = loads_list(reader->space.memory,
                              module_lookup(reader->ruby.module, "rb_shape_get_shape_by_id"), loads);
    return count ? ruby_word(reader, loads[count - 1].address) : 0;
}

bool ruby_reader_open(struct ruby_reader *reader, struct modules *modules, struct error *err)
{
    *reader = (struct ruby_reader){0};
    if (!ruby_recognise(modules, &reader->ruby, err))
        return error_wrap(err, "%s, so its objects cannot be read", err->cause);
    if (!space_open(&reader->space, modules, OBJECT_READING, err))
        return false;
    reader->layout = reader->ruby.layout;
    vec_each (mapping, &reader->space.smaps.maps.list)
        reader->words_left += mapping->writable ? (mapping->end - mapping->start) / WORD * READINGS_MAX : 0;
    reader->buffer_limit = 2 * (reader->words_left / READINGS_MAX * WORD);
    reader->object_class = ruby_core_class(reader, "Object");
    reader->array_class = ruby_core_class(reader, "Array");
    reader->string_class = ruby_core_class(reader, "String");
    reader->shapes = reader->layout->shape_bytes ? find_shapes(reader) : 0;
    return ruby_class_names_learn(reader, err);
}

bool ruby_reader_open_all(struct ruby_reader *reader, struct modules *modules, struct error *err)
{
    if (!ruby_reader_open(reader, modules, err))
        return false;
    statics_find_tables(reader);
    if (reader->symbols && reader->globals && (reader->shapes || !reader->layout->shape_bytes))
        return true;
    return reader->space.missed_swap
               ? error_set(err,
                           "Ruby's tables of variables are in swap, and reading would bring them back in")
               : error_set(err, "this build of Ruby keeps its variables in a way that we do not know");
}

void ruby_reader_close(struct ruby_reader *reader)
{
    map_deinit(&reader->generic);
    space_close(&reader->space);
}
