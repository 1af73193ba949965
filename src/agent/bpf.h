// The subset of classic BPF that seccomp allows.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

struct seccomp_program {
    struct sock_filter *code;
    size_t length;
};

// Runs a program as the kernel would. One that is not valid kills.
uint32_t seccomp_evaluate(const struct seccomp_program *program, const struct seccomp_data *data);
