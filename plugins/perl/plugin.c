#include "base/file.h"
#include "perl/layout.h"
#include "runtime/runtime.h"
#include "runtime/scripts.h"

EMBED_FILE(perl_reader, BUILD_DIR "/perl-reader.bin");

// clang-format off
static const struct perl_layout layouts[] = {
    {.version = 36, .interpreter_bytes = 3768, .interpreter_statement = 208,
     .interpreter_stack = 224, .interpreter_phase = 2512, .statement_line = 36, .statement_file = 48,
     .stack_contexts = 8, .stack_previous = 16, .stack_top = 32, .stack_limit = 36,
     .context_bytes = 104, .context_statement = 16, .context_sub = 72, .sub_name = 56, .sub_flags = 92,
     .glob_name = 32, .sub_context = 9, .format_context = 10, .eval_context = 11, .named_flag = 32768},
    {.version = 44, .interpreter_bytes = 3776, .interpreter_statement = 208,
     .interpreter_stack = 224, .interpreter_phase = 2216, .statement_line = 36, .statement_file = 48,
     .stack_contexts = 8, .stack_previous = 16, .stack_top = 32, .stack_limit = 36,
     .context_bytes = 104, .context_statement = 16, .context_sub = 72, .sub_name = 56, .sub_flags = 92,
     .glob_name = 32, .sub_context = 9, .format_context = 10, .eval_context = 11, .named_flag = 32768},
};
// clang-format on

static bool has_started(struct module *module)
{
    return scripts_read_variable(module, "PL_curinterp", 0) != 0;
}

static const struct interpreter_probe perl_probe = {.symbol = "perl_construct", .has_started = has_started};

static bool make_plan(struct modules *modules, struct script_plan *plan, struct error *err)
{
    struct module *module = scripts_interpreter(modules, &perl_probe);
    uint8_t version = 0;
    uint16_t size = 0;
    uint64_t version_at = module_lookup(module, "PL_version"),
             size_at = module_lookup(module, "PL_interp_size");
    memory_read(&modules->memory, version_at, &version, sizeof version);
    memory_read(&modules->memory, size_at, &size, sizeof size);
    if ((version_at && !version) || (size_at && !size))
        return error_again(err, "Perl has been unloaded");
    struct perl_facts facts = {.first_interpreter = scripts_variable(module, "PL_curinterp"),
                               .thread_key = scripts_variable(module, "PL_thr_key"),
                               .get_specific = modules_lookup(modules, "pthread_getspecific")};
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].version == version && layouts[i].interpreter_bytes == size)
            facts.layout = layouts[i];
    if (!facts.layout.version || !facts.first_interpreter || !facts.thread_key || !facts.get_specific)
        return error_set(err, "this build of Perl 5.%u is not one that we know", version);
    *plan = (struct script_plan){
        .reader = perl_reader, .reader_end = perl_reader_end, .evaluator = "Perl_runops_standard"};
    script_plan_set_facts(plan, facts);
    return true;
}

static const struct runtime perl = {
    .name = "perl",
    .only_reads = true,
    .scripts = &(const struct script_source){.probe = &perl_probe, .plan = make_plan},
};
REGISTER(runtimes, perl);
