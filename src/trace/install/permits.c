#include "trace/install/permits.h"

#include "agent/image.h"
#include "base/page.h"

#include <linux/futex.h>
#include <sys/ipc.h>
#include <sys/mman.h>

struct stopped_thread *permits_volunteer(const struct stop *stop)
{
    struct stopped_thread *best = stop_volunteer(stop);
    uint64_t fewest = best ? seccomp_count_filters(best->process, best->tid) : 0;
    vec_each (thread, &stop->threads) {
        if (!fewest || thread->process != stop->process || thread_is_kernel_worker(thread))
            continue;
        uint64_t filters = seccomp_count_filters(thread->process, thread->tid);
        best = filters < fewest ? thread : best;
        fewest = MIN(fewest, filters);
    }
    return best;
}

static uint32_t permitted_by(const struct seccomp *seccomp, uint64_t ip, bool follow_forks)
{
    struct syscall wait[] = {SYSCALL(futex, 0, FUTEX_WAIT_PRIVATE, 1)};
    struct syscall follow[] = {SYSCALL(getpid, 0),
                               SYSCALL(remap_file_pages, 0, page_bytes(), 0, 0, MAP_NONBLOCK)};
    bool waits = seccomp_check(seccomp, &(struct syscall_plan){{.items = wait, .count = COUNT_OF(wait)}}, ip,
                               ERROR_LOGGED);
    bool follows =
        follow_forks &&
        seccomp_check(seccomp, &(struct syscall_plan){{.items = follow, .count = COUNT_OF(follow)}}, ip,
                      ERROR_LOGGED);
    struct syscall size[] = {SYSCALL(shmctl, INT32_MAX, IPC_STAT)};
    bool sizes = seccomp->knowledge != SECCOMP_WAIVED &&
                 seccomp_check(seccomp, &(struct syscall_plan){{.items = size, .count = COUNT_OF(size)}}, ip,
                               ERROR_LOGGED);
    return (waits ? PERMIT_WAIT : 0) | (follows ? PERMIT_FOLLOW : 0) | (sizes ? PERMIT_SEGMENT_SIZE : 0);
}

uint32_t permits_find(const struct stop *stop, const struct seccomp *borrowed, uint64_t image_base,
                      bool follow_forks)
{
    uint32_t permits = permitted_by(borrowed, image_base + IMAGE_CODE, follow_forks);
    vec_each (thread, &stop->threads) {
        // In strict mode it can neither map memory nor fork, and so needs no permit.
        if (!permits || seccomp_surely_has_no_filter(thread->tid) ||
            !seccomp_count_filters(thread->process, thread->tid))
            continue;
        SCOPED(seccomp_deinit) struct seccomp seccomp;
        // A filter that we cannot read is taken for the volunteer's only if it was checked, or waived, as
        // that.
        bool waived = borrowed->knowledge == SECCOMP_WAIVED;
        if (!seccomp_load(&seccomp, thread->process, thread->tid, waived, ERROR_LOGGED))
            return 0;
        if (seccomp.knowledge == SECCOMP_READ || seccomp.knowledge != borrowed->knowledge)
            permits &= permitted_by(&seccomp, image_base + IMAGE_CODE, follow_forks);
    }
    return permits;
}
