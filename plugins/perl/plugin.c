#include "base/file.h"
#include "perl/build.h"
#include "perl/objects.h"
#include "runtime/runtime.h"

EMBED_FILE(perl_reader, BUILD_DIR "/perl-reader.bin");

static bool make_plan(struct modules *modules, struct script_plan *plan, struct error *err)
{
    struct perl_build build;
    struct perl_facts facts;
    if (!perl_recognise(scripts_interpreter(modules, &perl_probe), &build, err) ||
        !perl_find_facts(&build, &facts, err))
        return false;
    if (build.has_threads && !facts.get_specific)
        return error_set(err, "this build of Perl 5.%u lacks a function that we need", build.number);
    *plan = (struct script_plan){
        .reader = perl_reader, .reader_end = perl_reader_end, .evaluator = PERL_EVALUATOR};
    script_plan_set_facts(plan, facts);
    return true;
}

static const struct object_source objects = {
    .name = "Perl",
    .languages = "perl",
    .hidden_leaks =
        "Perl's values lie in arenas, so a scan never finds one lost: `holders` shows those that a "
        "cycle of references has leaked, as (unreachable)",
    .can_read = perl_can_read,
    .types = perl_types,
    .read_graph = perl_read_graph,
    .reads_running = true,
    .fields = perl_fields,
};

static const struct runtime perl = {
    .name = "perl",
    .only_reads = true,
    .objects = &objects,
    .scripts = &(const struct script_source){.probe = &perl_probe, .plan = make_plan, .stacks = &perl_stacks},
};
REGISTER(runtimes, perl);
