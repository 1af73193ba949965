// A process's memory, through /proc/PID/mem: process_vm_readv would unshare copy-on-write pages.
// The handle belongs to one program. After an exec it reads and writes nothing.
#pragma once

#include "proc/process.h"

struct memory {
    int fd;
};

// `flags` is O_RDONLY or O_RDWR.
bool memory_open(struct memory *memory, const struct process *process, int flags, struct error *err);
void memory_close(struct memory *memory);
#define scoped_memory SCOPED(memory_close)

// Reading a page that is not resident faults it in: before reading much, ask pagemap.
bool memory_read(const struct memory *memory, uint64_t address, void *buffer, size_t size);
// Up to the first unreadable page; gives the count.
size_t memory_read_some(const struct memory *memory, uint64_t address, void *buffer, size_t size);
// A new string of at most `limit` bytes, or NULL.
char *memory_read_string(const struct memory *memory, uint64_t address, size_t limit);
bool memory_write(const struct memory *memory, uint64_t address, const void *buffer, size_t size);

// The process has ended, or runs another program now.
bool memory_is_gone(const struct memory *memory);
