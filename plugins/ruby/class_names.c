// A class's name is a hidden variable in 3.1 (in a table) and 3.2 (by its shape), and a field since.
#include "arch/loads.h"
#include "ruby/ruby.h"
#include "runtime/scripts.h"

#include <string.h>

#define NAME_MAX_BYTES 500
#define CLASS_BYTES 160
#define CHAIN_MAX 1000

enum {
    CLASS_SUPER = 16,
    CLASS_EXTENSION = 24, // 3.1
    EXTENSION_VARIABLES = 8,
    TABLE_BOUND = 40,
    TABLE_ENTRIES = 48,
    ENTRY_KEY = 8,
    ENTRY_VALUE = 16,
    ENTRY_BYTES = 24,
    CLASS_VARIABLES = 32, // 3.2
    SHAPE_KEY = 8,
    SHAPE_COUNT = 16,
    SHAPE_PARENT = 28,
    SHAPE_BYTES = 32,
};

struct variable {
    uint64_t key, value;
};

typedef VEC(struct variable) variable_list;

static char *text_of(const struct class_names *names, uint64_t value)
{
    uint64_t words[4];
    if (value % 8 || !space_read(names->space, value, words, sizeof words) || (words[0] & T_MASK) != T_STRING)
        return NULL;
    struct ruby_text text = ruby_text_of(names->ruby->layout, value, words);
    return memory_read_string(names->space->memory, text.bytes, MIN(text.size, NAME_MAX_BYTES));
}

static void list_table(struct space *space, uint64_t klass, variable_list *variables)
{
    uint64_t table = space_word(space, space_word(space, klass + CLASS_EXTENSION) + EXTENSION_VARIABLES);
    uint64_t entry = space_word(space, table + TABLE_ENTRIES), count = space_word(space, table + TABLE_BOUND);
    for (uint64_t i = 0; i < MIN(count, CHAIN_MAX); i++, entry += ENTRY_BYTES)
        if (space_word(space, entry) != UINT64_MAX) // deleted
            vec_push(variables, (struct variable){space_word(space, entry + ENTRY_KEY),
                                                  space_word(space, entry + ENTRY_VALUE)});
}

static void list_shape(const struct class_names *names, uint64_t klass, variable_list *variables)
{
    struct space *space = names->space;
    uint64_t values = space_word(space, klass + CLASS_VARIABLES);
    for (uint64_t id = space_word(space, klass) >> 32; variables->count < CHAIN_MAX;) {
        uint64_t shape = names->shapes + id * SHAPE_BYTES,
                 count = space_number(space, shape + SHAPE_COUNT, 4);
        if (!count)
            return;
        vec_push(variables, (struct variable){space_word(space, shape + SHAPE_KEY),
                                              space_word(space, values + 8 * (count - 1))});
        id = space_number(space, shape + SHAPE_PARENT, 4);
    }
}

// Fields count as variables whose key is their offset.
static void list_variables(const struct class_names *names, uint64_t klass, variable_list *variables)
{
    if (names->ruby->layout->minor == 1)
        list_table(names->space, klass, variables);
    else if (names->ruby->layout->minor == 2)
        list_shape(names, klass, variables);
    else
        for (uint64_t offset = CLASS_SUPER; offset < CLASS_BYTES; offset += 8)
            vec_push(variables, (struct variable){offset, space_word(names->space, klass + offset)});
}

static char *own_name(const struct class_names *names, uint64_t klass)
{
    scoped_vec variable_list variables = {0};
    list_variables(names, klass, &variables);
    vec_each (variable, &variables)
        if (variable->key == names->key)
            return text_of(names, variable->value);
    return NULL;
}

static uint64_t core_class(const struct class_names *names, const char *name)
{
    scoped_free char *symbol = xasprintf("rb_c%s", name);
    return space_word(names->space, scripts_variable(names->ruby->module, symbol));
}

static bool is_named_rightly(const struct class_names *names, const char *name)
{
    scoped_free char *found = own_name(names, core_class(names, name));
    return found && strcmp(found, name) == 0;
}

// The function that gives a shape ends by loading the list.
static uint64_t find_shapes(const struct ruby *ruby, struct space *space)
{
    struct load loads[LOADS_MAX];
    size_t count = loads_list(space->memory, module_lookup(ruby->module, "rb_shape_get_shape_by_id"), loads);
    return count ? space_word(space, loads[count - 1].address) : 0;
}

bool class_names_init(struct class_names *names, const struct ruby *ruby, struct space *space,
                      struct error *err)
{
    *names = (struct class_names){.ruby = ruby, .space = space};
    if (ruby->layout->minor == 2)
        names->shapes = find_shapes(ruby, space);
    if (!core_class(names, "Rational"))
        return error_set(err, "the Ruby interpreter is not running in this process now");
    scoped_vec variable_list variables = {0};
    list_variables(names, core_class(names, "Object"), &variables);
    vec_each (variable, &variables) {
        names->key = variable->key;
        if (is_named_rightly(names, "Object") && is_named_rightly(names, "Rational"))
            return true;
    }
    return error_set(err, "this build of Ruby keeps its classes in a way that we do not know");
}

char *class_names_get(const struct class_names *names, uint64_t klass)
{
    for (int steps = 0; steps < CHAIN_MAX; steps++, klass = space_word(names->space, klass + CLASS_SUPER)) {
        uint64_t flags = space_word(names->space, klass);
        if ((flags & T_MASK) == T_CLASS && !(flags & names->ruby->layout->singleton_flag))
            return own_name(names, klass) ?: xstrdup("(anonymous)");
        if ((flags & T_MASK) != T_CLASS && (flags & T_MASK) != T_ICLASS)
            break;
    }
    return xstrdup("(internal)");
}
