#include "arch/cpu_features.h"

#include <string.h>
#include <sys/auxv.h>

#define HAS_GUARDED_CONTROL_STACK (1UL << 32) // HWCAP_GCS, from Linux 6.13

bool cpu_shows_thread_pointer(void)
{
    return true;
}

static bool has_guarded_control_stack(const struct process *process)
{
    scoped_free char *smaps =
        getauxval(AT_HWCAP) & HAS_GUARDED_CONTROL_STACK ? process_read_file(process, "smaps") : NULL;
    for (const char *flags = smaps; flags && (flags = strstr(flags, "\nVmFlags:")); flags++)
        if (memmem(flags, strcspn(flags + 1, "\n") + 1, " ss ", 4))
            return true;
    return false;
}

bool cpu_allows_injection(const struct process *process, struct error *err)
{
    return !has_guarded_control_stack(process) ||
           error_set(err, "pid %d runs with a guarded control stack, which our code would violate",
                     process->pid) ||
           error_remedy(err, "the read-only reports still work, and GLIBC_TUNABLES=glibc.cpu.aarch64_gcs=0 "
                             "starts it without");
}
