// The stretches of memory that belong to threads: the frames of their stacks, and their thread-locals.
#pragma once

#include "heap/scan.h"

struct thread_part {
    struct range range;
    pid_t tid;
    char *thread;                // its name
    char *function;              // of a frame; NULL if that is unknown
    const struct symbol *symbol; // of a thread-local of the program's
};

typedef VEC(struct thread_part) thread_part_list;

// Appends them by rising address. A library's frame is part of the frame of the program that called it, whose
// registers it may have saved. Without `in_detail` a stack is one part.
void thread_parts_find(thread_part_list *parts, struct heap_scan *scan, bool in_detail);
void thread_parts_deinit(thread_part_list *parts);

// Whether it came with the system, so that the program's author did not write it.
bool module_is_system_library(const struct module *module);
