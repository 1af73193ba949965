#include "arch/cpu.h"
#include "base/file.h"
#include "ruby/ruby.h"
#include "runtime/collector_code.h"
#include "runtime/scripts.h"

EMBED_FILE(ruby_reader, BUILD_DIR "/ruby-reader.bin");

#define OFFSET_MAX (64 * KIB)
#define TLS_MODULES_MAX 1024

static bool is_tls_offset(uint64_t word)
{
    return CPU_TLS_IS_ABOVE ? word && word < OFFSET_MAX : (int64_t)word < 0;
}

// A TLS descriptor's second word is the variable's offset from the thread pointer. For a
// library that was loaded late it points to an argument for __tls_get_addr(), which starts with a module's
// number.
static uint64_t descriptor_argument(const struct memory *memory, uint64_t function)
{
    uint64_t words[2], module, descriptor = loads_tls_descriptor(memory, function);
    if (!descriptor || !memory_read(memory, descriptor, words, sizeof words))
        return 0;
    bool valid = is_tls_offset(words[1]) || (memory_read(memory, words[1], &module, sizeof module) &&
                                             module && module <= TLS_MODULES_MAX);
    return valid ? words[1] : 0;
}

// rb_thread_current() begins by asking the loader for the thread's context, in a form that the ABI fixes.
static bool find_context(struct modules *modules, struct ruby_facts *facts)
{
    facts->context_tls = loads_tls_argument(&modules->memory, facts->this_thread)
                             ?: descriptor_argument(&modules->memory, facts->this_thread);
    if (is_tls_offset(facts->context_tls))
        return true;
    facts->find_tls = modules_lookup(modules, "__tls_get_addr");
    return facts->context_tls && facts->find_tls;
}

static bool make_plan(struct modules *modules, struct script_plan *plan, struct error *err)
{
    struct ruby ruby;
    struct load_path count = {0};
    if (!ruby_recognise(modules, &ruby, err))
        return false;
    load_path_find(&modules->memory, module_lookup(ruby.module, "rb_gc_count"), &count);
    struct ruby_facts facts = {
        .layout = *ruby.layout,
        .vm = count.root,
        .vm_heap = count.first,
        .heap_collections = count.second,
        .late_class = scripts_variable(ruby.module, "rb_cRational"),
        .has_lock = module_lookup(ruby.module, "ruby_thread_has_gvl_p"),
        .is_collecting = module_lookup(ruby.module, "rb_during_gc"),
        .this_thread = module_lookup(ruby.module, "rb_thread_current"),
        .path_of = module_lookup(ruby.module, "rb_iseq_path"),
        .label_of = module_lookup(ruby.module, "rb_iseq_label"),
        .line_of = module_lookup(ruby.module, "rb_iseq_line_no"),
    };
    if (!facts.vm || count.first > OFFSET_MAX || count.second > OFFSET_MAX || !facts.late_class ||
        !facts.has_lock || !facts.is_collecting || !facts.this_thread || !facts.path_of || !facts.label_of ||
        !facts.line_of || (ruby.layout->version >= 33 && !find_context(modules, &facts)))
        return error_set(err, "this build of Ruby %d.%d lacks functions that we need",
                         ruby.layout->version / 10, ruby.layout->version % 10);
    *plan = (struct script_plan){.reader = ruby_reader,
                                 .reader_end = ruby_reader_end,
                                 .evaluator = RUBY_EVALUATOR,
                                 .collections = count};
    script_plan_set_facts(plan, facts);
    return true;
}

static const struct object_source objects = {
    .name = "Ruby",
    .languages = "ruby",
    .types = ruby_types,
    .read_graph = ruby_read_graph,
    .reads_running = true,
    .fields = ruby_fields,
};

static const struct runtime ruby = {
    .name = "ruby",
    .only_reads = true,
    .read_collector = ruby_read_collector,
    .find_heap = ruby_find_pages,
    .objects = &objects,
    .scripts = &(const struct script_source){.probe = &ruby_probe, .plan = make_plan, .stacks = &ruby_stacks},
};
REGISTER(runtimes, ruby);

// gc_enter() makes this assertion in every build from 3.1.
static const struct collector_signature collector = {
    .runtime = &ruby,
    .message = "during_gc != 0",
    .running_flag = 0x20,
    .evaluators = (const char *const[]){RUBY_EVALUATOR, "rb_vm_exec", "rb_yield", "rb_funcallv", NULL},
};
REGISTER(collector_signatures, collector);
