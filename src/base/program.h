// Asking another program.
#pragma once

#include <stdint.h>
#include <sys/types.h>

// Starts `argv` from the PATH, with no input and its errors discarded. Gives the pipe of its output, or -1.
// The caller reaps `pid`.
int program_start(const char *const argv[], pid_t *pid);
// What it prints, as a new string. NULL if it is missing, fails, or has to be killed after `timeout_ms`.
char *program_output(const char *const argv[], uint64_t timeout_ms);
