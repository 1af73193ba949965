// One VM, and the ways into it: its gauges, its attach socket, our agent and JDWP.
#pragma once

#include "jvm/collections.h"
#include "jvm/hotspot.h"
#include "jvm/mirror.h"
#include "jvm/sampler.h"

struct jvm {
    struct target *target;
    bool known; // `hotspot` is set
    struct hotspot hotspot;
    bool unconfined;      // no seccomp filter stands in the way
    bool settled;         // the agent has been loaded, or never will be
    struct mirror *agent; // NULL unless it is loaded
    struct mirror *listener;
    struct error refusal; // why there is no agent, or it does not sample
    struct collections collections;
    struct sampler sampler;
};

extern const struct plugin jvm_plugin;

// Never NULL. It is freed with the target.
struct jvm *jvm_of(struct target *target);
// Gets to know the VM and loads the agent, if that is still to do and the VM is ready for it.
void jvm_prepare(struct jvm *jvm);
// Fails, saying why, unless we may use the attach socket.
bool jvm_may_attach(struct jvm *jvm, struct error *err);
// Our agent, or else JDWP; NULL if there is neither.
struct mirror *jvm_mirror(struct jvm *jvm, struct error *err);
// Whether the user has asked for JDWP.
bool jvm_prefers_jdwp(void);
