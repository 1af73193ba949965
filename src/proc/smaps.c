#include "proc/smaps.h"

#include "base/text.h"
#include "proc/access.h"

#include <errno.h>
#include <string.h>

static const struct field {
    const char *key;
    size_t offset;
} fields[] = {
    {"Rss:", offsetof(struct mapping_usage, rss_bytes)},
    {"Pss:", offsetof(struct mapping_usage, pss_bytes)},
    {"Private_Clean:", offsetof(struct mapping_usage, private_bytes)},
    {"Private_Dirty:", offsetof(struct mapping_usage, private_bytes)},
    {"Shared_Clean:", offsetof(struct mapping_usage, shared_bytes)},
    {"Shared_Dirty:", offsetof(struct mapping_usage, shared_bytes)},
    {"Anonymous:", offsetof(struct mapping_usage, anonymous_bytes)},
    {"AnonHugePages:", offsetof(struct mapping_usage, huge_bytes)},
    {"ShmemPmdMapped:", offsetof(struct mapping_usage, huge_bytes)},
    {"FilePmdMapped:", offsetof(struct mapping_usage, huge_bytes)},
    {"LazyFree:", offsetof(struct mapping_usage, lazy_free_bytes)},
    {"Swap:", offsetof(struct mapping_usage, swap_bytes)},
    {"Private_Hugetlb:", offsetof(struct mapping_usage, hugetlb_private_bytes)},
    {"Shared_Hugetlb:", offsetof(struct mapping_usage, hugetlb_shared_bytes)},
};

static void add_field(struct mapping_usage *usage, const char *line)
{
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++)
        if (*line == *field->key && text_starts(line, field->key))
            *(uint64_t *)((char *)usage + field->offset) +=
                strtoull(line + strlen(field->key), NULL, 10) * KIB;
}

// The kernel lets go of the address space between reads, so a mapping that has grown meanwhile can come
// again. The later entry wins.
static void add_mapping(struct smaps *smaps, struct mapping mapping)
{
    while (smaps->usage.count && smaps->maps.list.items[smaps->usage.count - 1].end > mapping.start)
        smaps->maps.list.count = --smaps->usage.count;
    vec_push(&smaps->maps.list, mapping);
    vec_push(&smaps->usage, (struct mapping_usage){0});
}

void smaps_parse(struct smaps *smaps, char *text)
{
    *smaps = (struct smaps){.maps.text = text};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping;
        bool is_field = *line >= 'A' && *line <= 'Z';
        if (is_field && smaps->usage.count)
            add_field(&smaps->usage.items[smaps->usage.count - 1], line);
        else if (!is_field && mapping_parse(line, &mapping))
            add_mapping(smaps, mapping);
    }
}

bool smaps_read(struct smaps *smaps, const struct process *process, struct error *err)
{
    char *text = process_read_file(process, "smaps");
    bool refused = !text && (errno == EACCES || errno == EPERM);
    smaps_parse(smaps, text);
    if (refused)
        return access_explain(process, err);
    return smaps->usage.count || process_lost(process, err);
}

void smaps_deinit(struct smaps *smaps)
{
    maps_deinit(&smaps->maps);
    vec_deinit(&smaps->usage);
}

void mapping_usage_add(struct mapping_usage *sum, const struct mapping_usage *usage)
{
    sum->rss_bytes += usage->rss_bytes;
    sum->pss_bytes += usage->pss_bytes;
    sum->private_bytes += usage->private_bytes;
    sum->shared_bytes += usage->shared_bytes;
    sum->anonymous_bytes += usage->anonymous_bytes;
    sum->huge_bytes += usage->huge_bytes;
    sum->lazy_free_bytes += usage->lazy_free_bytes;
    sum->swap_bytes += usage->swap_bytes;
    sum->hugetlb_private_bytes += usage->hugetlb_private_bytes;
    sum->hugetlb_shared_bytes += usage->hugetlb_shared_bytes;
}

bool mapping_usage_is_empty(const struct mapping_usage *usage)
{
    return !usage->rss_bytes && !usage->swap_bytes && !usage->hugetlb_private_bytes &&
           !usage->hugetlb_shared_bytes;
}
