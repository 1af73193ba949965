// An address space: a live process or a copy of one, a core file, and whatever else has a back end. A handle
// belongs to one program: after an exec it reads and writes nothing. For more than a few reads, open a
// `struct space` on it.
#pragma once

#include "base/page.h"
#include "base/range.h"
#include "proc/pagemap.h"
#include "proc/smaps.h"

#include <elf.h>

#define PRESENCE_UNITS 64UL

// A bit for each of up to PRESENCE_UNITS stretches of PAGE_BYTES_MIN. With neither bit, nothing is there.
struct presence {
    uint64_t resident;
    uint64_t swapped; // or, for a moment, on its way to another frame
};

typedef VEC(Elf64_auxv_t) auxiliary_vector;

// The file behind a module. Only the caller can tell whether a candidate is the right one.
struct file_search {
    const struct mapping *mapping; // NULL if it is no longer mapped
    const char *path;
    const char *build_id; // in hexadecimal; NULL if there is none
    bool is_program;
    // Takes ownership of `fd`, which may be -1. True ends the search.
    bool (*offer)(const struct file_search *search, int fd);
    void *context;
};

struct memory;

// Each member is described at the function that calls it. `write` may be NULL.
struct memory_backend {
    size_t (*read)(const struct memory *memory, uint64_t address, void *buffer, size_t size);
    bool (*write)(const struct memory *memory, uint64_t address, const void *buffer, size_t size);
    struct presence (*presence)(const struct memory *memory, uint64_t address, size_t units);
    bool (*runs)(const struct memory *memory, struct range range, page_runs *runs);
    bool (*mappings)(const struct memory *memory, struct maps *maps, struct error *err);
    bool (*usage)(const struct memory *memory, struct smaps *smaps, struct error *err);
    void (*threads)(const struct memory *memory, pid_list *tids);
    void (*auxiliary)(const struct memory *memory, auxiliary_vector *entries);
    bool (*find_file)(const struct memory *memory, const struct file_search *search);
    bool (*is_gone)(const struct memory *memory);
    void (*close)(void *state);
    bool is_concurrent; // after a first call of `presence`, two threads may read and ask for presence at once
};

// Zero-initialised, it is closed: it reads nothing and is gone.
struct memory {
    const struct memory_backend *backend;
    void *state;
    const struct process *process; // for its pid; the rest is of use only if it is live
    size_t page_bytes;
    bool is_saved; // it never changes, and its mappings have made-up inodes
};

void memory_close(struct memory *memory);
#define scoped_memory SCOPED(memory_close)

// These fault in a page that is not resident.
bool memory_read(const struct memory *memory, uint64_t address, void *buffer, size_t size);
// Up to the first unreadable page; gives the count.
size_t memory_read_some(const struct memory *memory, uint64_t address, void *buffer, size_t size);
// A new string of at most `limit` bytes, or NULL.
char *memory_read_string(const struct memory *memory, uint64_t address, size_t limit);
bool memory_write(const struct memory *memory, uint64_t address, const void *buffer, size_t size);

// These change nothing in a process.
struct presence memory_presence(const struct memory *memory, uint64_t address, size_t units);
// As pagemap_runs().
bool memory_runs(const struct memory *memory, struct range range, page_runs *runs);
// Deinit the result even on failure. memory_usage() takes time for every resident page.
bool memory_mappings(const struct memory *memory, struct maps *maps, struct error *err);
bool memory_usage(const struct memory *memory, struct smaps *smaps, struct error *err);
// Both append.
void memory_threads(const struct memory *memory, pid_list *tids);
void memory_auxiliary(const struct memory *memory, auxiliary_vector *entries);
// Offers each file that may be the one, the likeliest first. False if none was taken.
bool memory_find_file(const struct memory *memory, const struct file_search *search);
// The process has ended, or runs another program now.
bool memory_is_gone(const struct memory *memory);
