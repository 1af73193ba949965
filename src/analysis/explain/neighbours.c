#include "analysis/explain/neighbours.h"

#include "analysis/cgroup_usage.h"
#include "base/units.h"

#include <unistd.h>

#define USED_SHARE_MIN 0.5    // of the limit
#define FOREIGN_SHARE_MIN 0.3 // of the limit

#define SIZE(bytes) format_size((double)(bytes)).text

static bool is_member(const target_list *members, pid_t pid)
{
    vec_each (member, members)
        if ((*member)->snapshot.pid == pid)
            return true;
    return false;
}

static uint64_t status_bytes(const struct process *process, const char *key)
{
    scoped_free char *status = process_read_file(process, "status");
    return status_number(status, key);
}

// Names the largest of the other processes, and takes what is the family's or ours out of `*bytes`.
static const char *find_largest_process(const target_list *members, uint64_t *bytes,
                                        struct findings *findings)
{
    scoped_free char *pids = cgroup_members(&members->items[0]->oom_watch.cgroup);
    const char *name = "other processes";
    uint64_t most = 0;
    vec_each (member, members)
        if (member != members->items && target_can(*member, TARGET_LIVE))
            *bytes -= MIN(*bytes, status_bytes(&(*member)->process, "RssAnon"));
    for (char *next = pids; next && *next; next += *next != '\0') {
        SCOPED(process_close) struct process process;
        pid_t pid = (pid_t)strtol(next, &next, 10);
        struct process_stat stat;
        if (!process_open(&process, pid, ERROR_LOGGED) || is_member(members, pid) ||
            !process_stat(&process, &stat))
            continue;
        uint64_t own = status_bytes(&process, "RssAnon");
        if (pid == getpid()) {
            *bytes -= MIN(*bytes, own);
        } else if (own > most) {
            most = own;
            name = findings_format(findings, "%s (pid %d)", stat.name, pid);
        }
    }
    return most > *bytes / 2 ? name : "other processes";
}

void neighbours_find(const target_list *members, struct findings *findings)
{
    struct target *first = members->items[0];
    struct cgroup_usage usage = cgroup_usage_of(first);
    double limit = (double)usage.limit_bytes;
    if (usage.own_bytes == UNKNOWN || (double)usage.used_bytes < USED_SHARE_MIN * limit)
        return;
    uint64_t bytes = (uint64_t)usage.others_bytes, unmapped = (uint64_t)usage.shared_bytes;
    const char *subject = find_largest_process(members, &bytes, findings);
    vec_each (member, members)
        unmapped -= MIN(unmapped, (uint64_t)MAX(0, (*member)->residency.shmem_bytes));
    if (unmapped > bytes) {
        bytes = unmapped;
        subject = "files in tmpfs";
    }
    if ((uint64_t)usage.kernel_bytes > bytes) {
        bytes = (uint64_t)usage.kernel_bytes;
        subject = "kernel memory";
    }
    if ((double)bytes < FOREIGN_SHARE_MIN * limit)
        return;
    observation_find(
        &(struct observation){.target = first, .findings = findings},
        (struct finding){.kind = FINDING_CGROUP,
                         .bytes = (int64_t)bytes,
                         .subject = subject,
                         .headline = findings_format(findings, "%s of its cgroup's %s is taken by %s",
                                                     SIZE(bytes), SIZE(limit), subject),
                         .evidence =
                             findings_format(findings, "the cgroup uses %s, of which this process has %s",
                                             SIZE(usage.used_bytes), SIZE(usage.own_bytes)),
                         .command = "rss"});
}
