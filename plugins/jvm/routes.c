#include "jvm/routes.h"

#include "base/clock.h"
#include "jvm/hotspot/attach.h"
#include "jvm/hotspot/confinement.h"
#include "jvm/hotspot/gauges.h"
#include "jvm/hotspot/listener.h"
#include "jvm/hotspot/loader.h"
#include "jvm/jvm.h"
#include "trace/allowance.h"

#define BUDGET_BYTES (64 * MIB)
#define AGENT_BYTES (4 * MIB)
#define AGENT_ADDRESS_BYTES (66 * MIB) // its thread's stack, and a new arena of malloc's

static struct {
    bool chosen;
    struct endpoint endpoint; // with no port, the VM is asked
} jdwp_choice;

static void disconnect(struct jvm *jvm)
{
    mirror_destroy(TAKE(jvm->agent));
    mirror_destroy(TAKE(jvm->listener));
}

static void deinit_jvm(void *slot)
{
    struct jvm *jvm = slot;
    disconnect(jvm);
    hotspot_deinit(&jvm->hotspot);
    sampler_deinit(&jvm->sampler);
}

static const struct slot_type jvm_slot = {.size = sizeof(struct jvm), .deinit = deinit_jvm};

bool jvm_choose_jdwp(const char *address, struct error *err)
{
    jdwp_choice.chosen = true;
    return !address || endpoint_parse(address, &jdwp_choice.endpoint, err);
}

static uint64_t choose_budget(const struct target *target)
{
    struct memory_limit limit =
        target_can(target, TARGET_LIVE) ? limits_memory(&target->process) : limits_own_memory();
    return MIN(BUDGET_BYTES, allowance_bytes(&limit, 0, 0, false));
}

struct jvm *jvm_of(struct target *target)
{
    struct jvm *jvm = target_slot(target, &jvm_slot);
    if (jvm->target)
        return jvm;
    const struct trace_options *options = &target->options->trace;
    jvm->target = target;
    jvm->sampler =
        (struct sampler){.depth = options->depth,
                         .sample_bytes = MIN(options->sampling.bytes ?: JVM_SAMPLE_BYTES, INT32_MAX),
                         .budget_bytes = options->memory_limit ?: choose_budget(target)};
    error_set(&jvm->refusal, "JDWP tells nothing of allocations or collections");
    error_remedy(&jvm->refusal, "attach by pid, without --jdwp");
    return jvm;
}

// Fails until the VM has started: the gauges do not exist before then.
static bool read_vm_layout(struct jvm *jvm, struct error *err)
{
    if (jvm->known)
        return true;
    hotspot_deinit(&jvm->hotspot);
    if (!hotspot_init(&jvm->hotspot, &jvm->target->modules, err))
        return false;
    if (!attach_started(&jvm->hotspot, err)) {
        if (listener_exists(&jvm->hotspot))
            error_remedy(err, "%s, or if it waits for a debugger, use `attach --jdwp PORT`", err->remedy);
        return false;
    }
    gauges_find(jvm->collections.gauges, &jvm->hotspot);
    floor_gauges_find(&jvm->floor_gauges, &jvm->hotspot);
    return jvm->known = true;
}

static bool may_run_code(struct jvm *jvm, struct error *err)
{
    const struct target *target = jvm->target;
    if (!target_may_change(target, err) || !read_vm_layout(jvm, err))
        return false;
    return jvm->unconfined =
               jvm->unconfined ||
               confinement_allows(&jvm->target->modules, target->options->trace.ignore_seccomp, err);
}

bool jvm_may_attach(struct jvm *jvm, struct error *err)
{
    return may_run_code(jvm, err) && attach_allowed(&jvm->hotspot, err);
}

static void load_agent(struct jvm *jvm)
{
    struct error *err = &jvm->refusal;
    bool allowed =
        jvm_may_attach(jvm, err) && allowance_check_room(&jvm->target->process, AGENT_BYTES,
                                                         AGENT_ADDRESS_BYTES, "our agent for the JVM", err);
    if (allowed && !attach_ready(&jvm->hotspot, err))
        return;
    int fd = allowed ? loader_load(&jvm->hotspot, err) : -1;
    // A VM that was stopped meanwhile gets another try.
    jvm->settled = fd >= 0 || !allowed || attach_ready(&jvm->hotspot, ERROR_LOGGED);
    if (fd >= 0)
        jvm->agent = mirror_create(fd, "the agent in the JVM", true);
}

static void follow_events(struct jvm *jvm)
{
    jvm->following = true;
    if (collections_watch(&jvm->collections, &jvm->agent->jdwp, &jvm->refusal))
        sampler_apply(&jvm->sampler, &jvm->agent->jdwp, true, &jvm->refusal);
}

void jvm_prepare(struct jvm *jvm, enum jvm_need need)
{
    jvm->need = MAX(jvm->need, need);
    if (!target_can(jvm->target, TARGET_READABLE) || !target_can(jvm->target, TARGET_ASKABLE) ||
        !read_vm_layout(jvm, &jvm->refusal))
        return;
    if (jvm->need >= NEED_BROWSING && !jvm->settled && !jdwp_choice.chosen)
        load_agent(jvm);
    if (jvm->need == NEED_EVENTS && jvm->agent && !jvm->following)
        follow_events(jvm);
}

static bool connect_listener(struct jvm *jvm, struct error *err)
{
    const struct endpoint *endpoint = &jdwp_choice.endpoint;
    unsigned port = 0;
    if (jvm->target->options->no_inject)
        return error_set(err, "this needs to run code in the process, which --no-inject forbids");
    if (!*endpoint->port && !may_run_code(jvm, err))
        return false;
    int fd = *endpoint->port ? endpoint_connect(endpoint, err) : listener_connect(&jvm->hotspot, &port, err);
    if (fd < 0)
        return false;
    scoped_free char *peer = port ? xasprintf("the JDWP listener on port %u", port)
                                  : xasprintf("%s:%s", endpoint->host, endpoint->port);
    jvm->listener = mirror_create(fd, peer, false);
    if (!jdwp_handshake(&jvm->listener->jdwp, err))
        mirror_destroy(TAKE(jvm->listener));
    return jvm->listener != NULL;
}

// A connection that has broken is not made anew: the same ids would then mean other objects.
struct mirror *jvm_mirror(struct jvm *jvm, struct error *err)
{
    jvm_prepare(jvm, NEED_BROWSING);
    if (jvm->agent || jvm->listener)
        return jvm->agent ?: jvm->listener;
    if (jdwp_choice.chosen || (jvm->settled && listener_exists(&jvm->hotspot)))
        connect_listener(jvm, err);
    else
        *err = jvm->refusal;
    return jvm->listener;
}

static bool is_connected(const struct target *target)
{
    return !*target->snapshot.ended;
}

static unsigned remote_abilities(const struct target *target)
{
    return is_connected(target) && !target->left ? TARGET_ASKABLE : 0;
}

static const struct target_type remote_type = {
    .description = "a JDWP connection",
    .abilities = remote_abilities,
    .is_running = is_connected,
};

bool jvm_connect_remote(struct inspection *inspection, const struct runtime *runtime, struct error *err)
{
    const struct endpoint *endpoint = &jdwp_choice.endpoint;
    if (!*endpoint->port)
        return error_usage(err, "--jdwp needs a port or a pid, as in `meminspect attach --jdwp 5005`");
    struct target *target =
        target_create(&remote_type, 0, xasprintf("jdwp %s:%s", endpoint->host, endpoint->port));
    vec_push(&target->runtimes, runtime);
    snprintf(target->snapshot.runtime, sizeof target->snapshot.runtime, "%s", runtime->name);
    target->snapshot.time_ms = clock_wall_ms();
    error_set(&target->refusal, "JDWP shows only the JVM's objects");
    error_remedy(&target->refusal, "attach by pid for the rest");
    inspection_add(inspection, target);
    return connect_listener(jvm_of(target), err);
}

void jvm_disconnect(struct target *target)
{
    struct jvm *jvm = target_slot_find(target, &jvm_slot);
    if (jvm)
        disconnect(jvm);
}
