#include "perl/build.h"

#include "base/page.h"
#include "perl/structures.h"

#include <string.h>

#define OPTIONS_BYTES_MAX 1024
#define STACK_PLACE_MIN 160
#define STACK_PLACE_MAX 320

static bool has_started(struct module *module)
{
    return scripts_read_variable(module, "PL_curinterp", 0) != 0;
}

const struct interpreter_probe perl_probe = {.symbol = "perl_construct", .has_started = has_started};

static bool unknown_build(const struct perl_build *build, struct error *err)
{
    return error_set(err, "this build of Perl 5.%u is not one that we know", build->number);
}

// Perl lists the options that change its structures, each after a space. Some begin with another's name, and
// then imply it.
static bool read_options(struct perl_build *build, uint64_t list)
{
    static const char *const of_values[] = {
        " USE_LONG_DOUBLE",    " USE_QUADMATH",          " MYMALLOC",
        " PERL_TRACK_MEMPOOL", " DEBUG_LEAKING_SCALARS", " PERL_DEBUG_READONLY_COW"};
    char options[OPTIONS_BYTES_MAX + 1] = {0};
    for (size_t size = 0, piece; size < OPTIONS_BYTES_MAX && strlen(options) == size; size += piece) {
        piece = MIN(OPTIONS_BYTES_MAX - size, PAGE_BYTES_MIN - (list + size) % PAGE_BYTES_MIN);
        if (!memory_read(&build->module->owner->memory, list + size, options + size, piece))
            return false;
    }
    build->has_threads = strstr(options, " USE_ITHREADS");
    for (size_t i = 0; i < COUNT_OF(of_values); i++)
        if (strstr(options, of_values[i]))
            build->value_option = of_values[i] + 1;
    return true;
}

static bool points_to_array(const struct memory *memory, uint64_t place)
{
    uint64_t head;
    uint32_t flags;
    return memory_read(memory, place, &head, sizeof head) &&
           memory_read(memory, head + HEAD_FLAGS, &flags, sizeof flags) && (flags & FLAG_KIND) == KIND_ARRAY;
}

// The stack of contexts lies between the only two arrays near the start of an interpreter, which are stacks
// of values, and begins with a third. A byte of an address can look like an array's flags, but not in all
// three. 0 if they are not there.
static uint64_t find_stack(const struct memory *memory, uint64_t interpreter)
{
    for (uint64_t at = STACK_PLACE_MIN, stack = 0; interpreter && at <= STACK_PLACE_MAX; at += WORD)
        if (points_to_array(memory, interpreter + at - WORD) &&
            points_to_array(memory, interpreter + at + WORD) &&
            memory_read(memory, interpreter + at, &stack, sizeof stack) && points_to_array(memory, stack))
            return at;
    return 0;
}

static void place_members(struct perl_build *build)
{
    build->interpreter = scripts_read_variable(build->module, "PL_curinterp", 0);
    uint64_t stack =
        find_stack(&build->module->owner->memory, build->interpreter) ?: build->version->usual_stack;
    build->at = (struct perl_places){
        .statement = stack - STATEMENT_BEFORE_STACK,
        .stack = stack,
        .main_package = stack - MAIN_PACKAGE_BEFORE_STACK,
        .arenas = stack + ARENAS_AFTER_STACK,
        .saved = INTERPRETER_SAVED,
        .saved_count = INTERPRETER_SAVED_COUNT,
        .temporaries = INTERPRETER_TEMPORARIES,
        .last_temporary = INTERPRETER_LAST_TEMPORARY,
    };
}

static bool place_globals(struct perl_build *build)
{
    const struct {
        const char *symbol;
        uint64_t *place;
    } globals[] = {
        {"PL_curcop", &build->at.statement},       {"PL_curstackinfo", &build->at.stack},
        {"PL_defstash", &build->at.main_package},  {"PL_sv_arenaroot", &build->at.arenas},
        {"PL_savestack", &build->at.saved},        {"PL_savestack_ix", &build->at.saved_count},
        {"PL_tmps_stack", &build->at.temporaries}, {"PL_tmps_ix", &build->at.last_temporary},
    };
    build->interpreter = scripts_variable(build->module, "PL_curinterp");
    for (size_t i = 0; i < COUNT_OF(globals); i++) {
        uint64_t address = scripts_variable(build->module, globals[i].symbol);
        if (!address)
            return false;
        *globals[i].place = address - build->interpreter;
    }
    return build->interpreter && !build->has_threads;
}

bool perl_recognise(struct module *module, struct perl_build *build, struct error *err)
{
    const struct memory *memory = &module->owner->memory;
    uint8_t number = 0;
    uint64_t number_at = module_lookup(module, "PL_version"),
             size_at = module_lookup(module, "PL_interp_size"),
             options_at = module_lookup(module, "PL_bincompat_options");
    *build = (struct perl_build){.module = module};
    if ((number_at && !memory_read(memory, number_at, &number, sizeof number)) ||
        (size_at &&
         !memory_read(memory, size_at, &build->interpreter_bytes, sizeof build->interpreter_bytes)) ||
        (options_at && !read_options(build, options_at)) || (number_at && !number))
        return error_again(err, "Perl has been unloaded");
    build->number = number;
    if (!(build->version = perl_version(number)) || !options_at)
        return unknown_build(build, err);
    if (!build->interpreter_bytes)
        return place_globals(build) || unknown_build(build, err);
    place_members(build);
    return true;
}

bool perl_find_facts(const struct perl_build *build, struct perl_facts *facts, struct error *err)
{
    struct module *module = build->module;
    *facts = (struct perl_facts){.at = build->at,
                                 .context_bytes = build->version->context_bytes,
                                 .context_sub = build->version->context_sub};
    if (build->has_threads) {
        facts->first_interpreter = scripts_variable(module, "PL_curinterp");
        facts->thread_key = scripts_variable(module, "PL_thr_key");
        facts->get_specific = modules_lookup(module->owner, "pthread_getspecific");
        return (facts->first_interpreter && facts->thread_key) || unknown_build(build, err);
    }
    facts->globals = build->interpreter;
    facts->jump_buffer = scripts_variable(module, "PL_top_env");
    facts->single_threaded = modules_lookup(module->owner, "__libc_single_threaded");
    return facts->jump_buffer || unknown_build(build, err);
}
