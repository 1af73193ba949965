// Replies of a JDWP listener, or of our agent. The first byte chooses which, and a question; the rest is
// the lies that the VM tells.
#include "vm.h"

#include "jvm/collections.h"
#include "jvm/objects/browse.h"
#include "jvm/objects/jruby.h"
#include "jvm/sampler.h"

static const struct question {
    browser *browse;
    struct object_request request;
} questions[] = {
    {browse_fields, {.id = VM_HOLDER}},      {browse_fields, {.id = VM_STRING}},
    {browse_fields, {.id = VM_ARRAY}},       {browse_fields, {.id = VM_CLASS}},
    {browse_fields, {.id = VM_RUBY_OBJECT}}, {browse_fields, {.id = VM_RUBY_ARRAY}},
    {browse_instances, {.type = "Holder"}},  {browse_instances, {.type = "User"}},
    {browse_referrers, {.id = VM_STRING}},   {browse_roots, {.id = VM_RUBY_ARRAY}},
};

static bool ask(struct mirror *mirror, struct question question)
{
    SCOPED(object_list_deinit) struct object_list list = {0};
    question.request.limit = 8;
    return question.browse(mirror, &question.request, &list, ERROR_LOGGED) && list.rows.count;
}

static bool ask_for_history(struct jdwp *agent, struct heap_totals *totals)
{
    struct collections collections = {.gauges = {{.count = 1}, {.count = 1}, {.count = 1}, {.count = 1}}};
    struct heap_history history = {0};
    collections_read(&collections, agent, &history);
    collections_totals(&collections, totals);
    vec_deinit(&history.events);
    return collections.count > 0;
}

static bool ask_for_stats(struct mirror *mirror)
{
    struct heap_totals totals = heap_totals_unknown();
    SCOPED(sampler_deinit) struct sampler sampler = {0};
    SCOPED(backtrace_list_deinit) struct backtrace_list backtraces = {0};
    SCOPED(type_list_deinit) struct type_list types = {0};
    scoped_histogram struct histogram histogram = {.list = &types};
    bool collected = ask_for_history(&mirror->jdwp, &totals);
    sampler_read(&sampler, &mirror->jdwp);
    sampler_totals(&sampler, &totals);
    sampler_backtraces(&sampler, &backtraces);
    mirror_list_classes(mirror);
    jruby_regroup(mirror, &histogram);
    histogram_finish(&histogram);
    bool regrouped = types.rows.count > 0;
    type_list_add_backtraces(&types, &backtraces, 0);
    return collected && regrouped && backtraces.rows.count;
}

HARNESS(jdwp)
{
    uint64_t choice = input_take(&input, 1), number = choice / 2 % (COUNT_OF(questions) + 1);
    struct mirror *mirror = mirror_create(-1, "the VM", choice % 2);
    struct error err;
    vm_start(input);
    bool answered = jdwp_handshake(&mirror->jdwp, &err) &&
                    (number < COUNT_OF(questions) ? ask(mirror, questions[number]) : ask_for_stats(mirror)) &&
                    jdwp_end(&mirror->jdwp, &err);
    mirror_destroy(mirror);
    return answered;
}
