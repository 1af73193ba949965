// The inspector's copy of the allocations that our agent has sampled. It outlives the VM.
#pragma once

#include "jvm/wire/jdwp.h"
#include "runtime/objects.h"

// As AGENT_SITES gives them.
struct sampled_amount {
    uint64_t total, uncollected, recent;
};

struct sampled_site {
    const char *type;
    frame_list frames;
    struct sampled_amount objects, bytes;
    uint64_t ages;
    struct managed_site *site; // for jvm/sites.c
};

struct sampler {
    bool started;
    unsigned depth, starts; // how often it has started over
    uint64_t sample_bytes, budget_bytes;
    VEC(struct sampled_site) sites;
    uint64_t dropped;
    struct notes text;
};

// Has the agent sample as the settings say.
bool sampler_apply(struct sampler *sampler, struct jdwp *agent, bool start_over, struct error *err);
void sampler_read(struct sampler *sampler, struct jdwp *agent);
// Takes in a reply to AGENT_SITES.
void sampler_parse(struct sampler *sampler, struct packet *reply);
void sampler_deinit(struct sampler *sampler);

// Its `frames` are the site's own.
struct backtrace_stats sampled_site_figures(const struct sampled_site *site);
void sampler_totals(const struct sampler *sampler, struct heap_totals *totals);
void sampler_backtraces(const struct sampler *sampler, struct backtrace_list *list);
