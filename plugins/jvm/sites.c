#include "jvm/sites.h"

#include "runtime/managed_sites.h"
#include "symbols/recursion.h"

struct java_sites {
    struct managed_sites sites;
    unsigned starts; // the sampler's
};

static void deinit_sites(void *slot)
{
    managed_sites_deinit(&((struct java_sites *)slot)->sites);
}

static const struct slot_type sites_slot = {.size = sizeof(struct java_sites), .deinit = deinit_sites};

static struct managed_site *site_of_sampled(struct managed_sites *sites, const struct sampled_site *sampled)
{
    scoped_vec frame_list frames = {0};
    vec_push(&frames, (struct frame){.function = notes_format(&sites->text, "new %s", sampled->type),
                                     .wrapper = true});
    vec_each (frame, &sampled->frames) {
        struct frame *kept = vec_push(&frames, *frame);
        kept->function = notes_keep(&sites->text, frame->function);
        kept->file = notes_keep(&sites->text, frame->file);
    }
    recursion_fold_frames(&frames);
    return managed_site_of(sites, &frames);
}

void java_sites_add(struct target *target, struct sampler *sampler, site_stats_list *list)
{
    struct java_sites *java = target_slot(target, &sites_slot);
    if (java->starts != sampler->starts)
        managed_sites_start_over(&java->sites);
    java->starts = sampler->starts;
    managed_sites_clear(&java->sites);
    vec_each (sampled, &sampler->sites) {
        struct backtrace_stats figures = sampled_site_figures(sampled);
        sampled->site = sampled->site ?: site_of_sampled(&java->sites, sampled);
        managed_site_add(sampled->site, &figures);
    }
    managed_sites_append(&java->sites, sampler->depth, list);
}
