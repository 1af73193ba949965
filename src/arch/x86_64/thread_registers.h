// See arch/registers.h.
#pragma once

#include <sys/user.h>

struct registers {
    struct user_regs_struct cpu;
};
