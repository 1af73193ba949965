#include "arch/cpu_features.h"

#include "base/text.h"

#include <asm/hwcap2.h>
#include <sys/auxv.h>

bool cpu_shows_thread_pointer(void)
{
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

// Only the start of a program can switch it on: no function that is running could return afterwards.
static bool has_shadow_stack(const struct process *process)
{
    scoped_free char *status = process_read_file(process, "status");
    const char *features = status_field(status, "x86_Thread_features");
    return features && text_starts(features, "shstk");
}

bool cpu_allows_injection(const struct process *process, struct error *err)
{
    return !has_shadow_stack(process) ||
           error_set(err, "pid %d runs with a shadow stack, which our code would violate", process->pid) ||
           error_remedy(err, "the read-only reports still work, and GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK "
                             "starts it without");
}
