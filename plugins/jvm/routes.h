// One VM, and the ways into it: its gauges, its attach socket, our agent and JDWP.
#pragma once

#include "inspection/inspection.h"
#include "jvm/collections.h"
#include "jvm/hotspot/floor.h"
#include "jvm/hotspot/hotspot.h"
#include "jvm/sampler.h"
#include "jvm/wire/mirror.h"

// Our agent cannot be unloaded, so it is not loaded before it is needed. Each of these includes those before.
enum jvm_need {
    NEED_GAUGES,
    NEED_BROWSING, // the agent
    NEED_EVENTS,   // the agent, following allocations and collections
};

struct jvm {
    struct target *target;
    enum jvm_need need; // the most so far
    bool known;         // `hotspot` is set
    struct hotspot hotspot;
    bool unconfined;      // no seccomp filter stands in the way
    bool settled;         // the agent has been loaded, or never will be
    bool following;       // it has been told to follow events
    struct mirror *agent; // NULL unless it is loaded
    struct mirror *listener;
    struct error refusal; // why there is no agent, or it does not sample
    struct collections collections;
    struct floor_gauges floor_gauges;
    struct sampler sampler;
};

// Never NULL. It is freed with the target.
struct jvm *jvm_of(struct target *target);
// Sets up what `need` and any earlier request call for, as far as the VM is ready. Safe to repeat.
void jvm_prepare(struct jvm *jvm, enum jvm_need need);
// Fails, saying why, unless we may use the attach socket.
bool jvm_may_attach(struct jvm *jvm, struct error *err);
// Our agent, or else JDWP; NULL if there is neither.
struct mirror *jvm_mirror(struct jvm *jvm, struct error *err);
// Adds a target with this runtime, known only through the listener that was chosen.
bool jvm_connect_remote(struct inspection *inspection, const struct runtime *runtime, struct error *err);
void jvm_disconnect(struct target *target);
