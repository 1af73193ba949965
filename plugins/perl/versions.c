#include "perl/versions.h"

// clang-format off
static const struct perl_version versions[] = {
    {.script = {.version = 36, .interpreter_bytes = 3768, .interpreter_statement = 208,
      .interpreter_stack = 224, .interpreter_phase = 2512, .statement_line = 36, .statement_file = 48,
      .stack_contexts = 8, .stack_previous = 16, .stack_top = 32, .stack_limit = 36, .context_bytes = 104,
      .context_statement = 16, .context_sub = 72, .sub_name = 56, .sub_flags = 92, .glob_name = 32,
      .sub_context = 9, .format_context = 10, .eval_context = 11, .named_flag = 32768},
     .arenas = 256, .main_package = 192, .main_code = 1800, .main_file = 1472, .shared_keys = 144,
     .extension_data = 1920, .saved = 40, .saved_count = 48, .temporaries = 72, .last_temporary = 80,
     .lexical_flags = 41, .regexp_substrings = 88, .regexp_subject = 144, .regexp_code = 184,
     .extended_hash_bytes = 88, .body_bytes = {0, 0, 0, 16, 40, 24, 32, 48, 192, 48, 80, 40, 32, 104, 104,
     136}},
    {.script = {.version = 44, .interpreter_bytes = 3776, .interpreter_statement = 208,
      .interpreter_stack = 224, .interpreter_phase = 2216, .statement_line = 36, .statement_file = 48,
      .stack_contexts = 8, .stack_previous = 16, .stack_top = 32, .stack_limit = 36, .context_bytes = 104,
      .context_statement = 16, .context_sub = 72, .sub_name = 56, .sub_flags = 92, .glob_name = 32,
      .sub_context = 9, .format_context = 10, .eval_context = 11, .named_flag = 32768},
     .arenas = 256, .main_package = 192, .main_code = 1584, .main_file = 1240, .shared_keys = 144,
     .extension_data = 1704, .saved = 40, .saved_count = 48, .temporaries = 72, .last_temporary = 80,
     .lexical_flags = 49, .regexp_substrings = 120, .regexp_subject = 184, .regexp_code = 216,
     .extended_hash_bytes = 152, .body_bytes = {0, 0, 0, 16, 40, 24, 32, 48, 224, 48, 80, 40, 32, 104, 104,
     136, 40}},
};
// clang-format on

static bool has_started(struct module *module)
{
    return scripts_read_variable(module, "PL_curinterp", 0) != 0;
}

const struct interpreter_probe perl_probe = {.symbol = "perl_construct", .has_started = has_started};

const struct perl_version *perl_recognise(struct module *module, struct error *err)
{
    uint8_t number = 0;
    uint16_t size = 0;
    uint64_t number_at = module_lookup(module, "PL_version"),
             size_at = module_lookup(module, "PL_interp_size");
    memory_read(&module->owner->memory, number_at, &number, sizeof number);
    memory_read(&module->owner->memory, size_at, &size, sizeof size);
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (versions[i].script.version == number && versions[i].script.interpreter_bytes == size)
            return &versions[i];
    if ((number_at && !number) || (size_at && !size))
        error_again(err, "Perl has been unloaded");
    else
        error_set(err, "this build of Perl 5.%u is not one that we know", number);
    return NULL;
}
