#include "agent/hooks/permits.h"

#include "agent/bpf.h"
#include "agent/stacks/known_pages.h"

#include <asm/mman.h>
#include <asm/unistd.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <linux/ipc.h>
#include <linux/prctl.h>

bool permits_at_risk(uint64_t number, const uint64_t *args)
{
    return (number == __NR_prctl && (int)args[0] == PR_SET_SECCOMP) ||
           (number == __NR_seccomp && (uint32_t)args[0] <= SECCOMP_SET_MODE_FILTER);
}

static bool allows(const struct seccomp_program *program, struct seccomp_data call)
{
    call.arch = CPU_AUDIT_ARCH;
    call.instruction_pointer = (uint64_t)permits_review;
    return seccomp_action_allows(seccomp_evaluate(program, &call));
}

static uint32_t permitted_by(const struct sock_fprog *filter)
{
    if (!pages_readable((uint64_t)filter, sizeof *filter) ||
        !pages_readable((uint64_t)filter->filter, filter->len * sizeof *filter->filter))
        return 0;
    struct seccomp_program program = {.code = filter->filter, .length = filter->len};
    struct seccomp_data wait = {.nr = __NR_futex, .args = {0, FUTEX_WAIT_PRIVATE, 1}};
    wait.args[0] = (uint64_t)&state.lock; // in the initialiser, clang would give it a relocation
    bool waits = allows(&program, wait);
    bool follows =
        allows(&program, (struct seccomp_data){.nr = __NR_getpid}) &&
        allows(&program, (struct seccomp_data){.nr = __NR_remap_file_pages,
                                               .args = {(uint64_t)REGION, LAYOUT.size, 0, 0, MAP_NONBLOCK}});
    bool sizes = allows(&program, (struct seccomp_data){.nr = __NR_shmctl, .args = {INT32_MAX, IPC_STAT}});
    return (waits ? PERMIT_WAIT : 0) | (follows ? PERMIT_FOLLOW : 0) | (sizes ? PERMIT_SEGMENT_SIZE : 0);
}

void permits_review(uint64_t number, const uint64_t *args)
{
    bool strict =
        number == __NR_prctl ? args[1] == SECCOMP_MODE_STRICT : (uint32_t)args[0] == SECCOMP_SET_MODE_STRICT;
    // Libraries make calls that are bound to fail, to learn what the kernel knows.
    if (strict ? number == __NR_seccomp && (uint32_t)args[1] : !args[2])
        return;
    __sync_fetch_and_and(&config.settings.permits,
                         strict ? 0 : permitted_by((const struct sock_fprog *)args[2]));
}
