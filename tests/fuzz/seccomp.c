// A seccomp filter.
#include "fuzz.h"

#include "base/page.h"
#include "inject/seccomp.h"

#include <linux/audit.h>

HARNESS(seccomp)
{
    scoped_free struct sock_filter *code = input_copy(input);
    struct seccomp_program program = {.code = code, .length = input.size / sizeof *code};
    struct seccomp_data call = {
        .nr = SYS_mmap, .arch = AUDIT_ARCH_X86_64, .args = {0, PAGE_BYTES_MIN, 3, 0x22, -1}};
    return seccomp_evaluate(&program, &call) == SECCOMP_RET_ALLOW;
}
