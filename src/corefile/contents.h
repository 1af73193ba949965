// What an open core file holds, and what it lacks.
#pragma once

#include "arch/registers.h"
#include "memory/module.h"

#include <sys/stat.h>

// Where a note's contents lie in the core file.
struct core_note {
    uint32_t type, size;
    uint64_t offset;
};

struct core_thread {
    pid_t tid;
    struct registers regs;
    struct core_note vectors; // its size is 0 if there is none
};

// A PT_LOAD segment. Both counts are of whole pages, from the start of `range`.
struct core_segment {
    struct range range;
    uint64_t offset;       // in the core file
    uint64_t dumped_bytes; // that the writer meant to save
    uint64_t held_bytes;   // fewer, if the file is cut short
    uint32_t flags;        // PF_R, PF_W, PF_X
};

// An entry of NT_FILE.
struct core_mapped_file {
    struct range range;
    uint64_t offset;
    const char *path;
    bool deleted;
};

// Memory that the process may have written, and that the core lacks.
struct core_gaps {
    uint64_t cut_bytes;     // by which the file is shorter than its headers say
    bool no_private;        // coredump_filter left out all private memory
    bool no_headers;        // or the ELF headers, by which files are matched
    range_list filtered;    // mappings, by address, that were left out; some may just never have been written
    uint64_t unrecorded_at; // an address in memory that gcore left out with its mapping; or 0
    pid_t blank_stack_of;   // a thread whose stack gcore could not read, or 0
    bool blank_ended_stack; // or that of a thread that has ended, which still points to blocks
};

struct core {
    int fd;
    struct stat info;
    struct process process;
    struct modules *modules;
    bool from_gcore;
    size_t page_bytes;

    VEC(struct core_segment) segments; // by address
    VEC(struct core_note) note_segments;
    VEC(struct core_mapped_file) files; // by address
    char *file_note;                    // which holds their paths
    struct maps maps;                   // from both of those lists
    auxiliary_vector auxiliary;
    VEC(struct core_thread) threads; // in a kernel's core, the one that took the signal is first
    int signal;                      // that killed the process; 0 if it ran on
    char name[17], command[81];      // as far as the kernel keeps them

    struct core_gaps gaps;
    bool has_runs;
    page_runs runs; // the pages that hold data
};

// Appends each word of the thread's vector registers that is not 0.
void core_list_vectors(const struct core *core, const struct core_thread *thread, word_vector *words);
// Whether a pointer may have been in memory that the core lacks.
bool core_has_gaps(const struct core *core);
// False only if no code outside libc can call this function of libc's by name.
bool core_may_call(const struct core *core, const char *function);
