#include "trace/install/patching.h"

#include "base/log.h"
#include "inject/handlers.h"
#include "inject/tracer.h"
#include "proc/pagemap.h"

#include <string.h>

// The patch whose jump would cover `address`, not counting its first byte.
static const struct patch *patch_over(const struct manifest *manifest, uint64_t address)
{
    for (const struct patch *patch = manifest->patches; patch < manifest->patches + manifest->patch_count;
         patch++)
        if (address > patch->address && address < patch->address + PATCH_BYTES)
            return patch;
    return NULL;
}

static bool is_displaced(const void *manifest, uint64_t address)
{
    return patch_over(manifest, address) != NULL;
}

static bool holds(const struct memory *memory, uint64_t address, const uint8_t *expected)
{
    uint8_t bytes[PATCH_BYTES];
    return memory_read(memory, address, bytes, sizeof bytes) && memcmp(bytes, expected, sizeof bytes) == 0;
}

bool patching_check(const struct remote_access *access, const struct stop *stop, const struct maps *maps,
                    const struct manifest *manifest, struct error *err)
{
    for (const struct patch *patch = manifest->patches; patch < manifest->patches + manifest->patch_count;
         patch++)
        if (!holds(&access->memory, patch->address, patch->original) &&
            !holds(&access->memory, patch->address, patch->jump))
            return error_again(err, "the code of pid %d keeps changing under us", access->process->pid);
    if (handlers_return_to(access->modules, stop, maps, is_displaced, manifest))
        return error_again(err,
                           "a signal handler of pid %d has interrupted the first bytes of an allocator "
                           "function and does not return",
                           access->process->pid) ||
               error_remedy(err, "try again later");
    return true;
}

static bool move_thread(struct stopped_thread *thread, const struct patch *patch, struct error *err)
{
    for (size_t i = 0; i < patch->steps; i++) {
        if (registers_pc(&thread->regs) == patch->address + patch->from[i]) {
            registers_set_pc(&thread->regs, patch->trampoline + patch->to[i]);
            return thread_set_registers(thread) || error_errno(err, "cannot move thread %d", thread->tid);
        }
    }
    return error_again(err, "thread %d stands in the middle of an instruction", thread->tid);
}

bool patching_apply(const struct remote_access *access, struct stop *stop, const struct manifest *manifest,
                    struct error *err)
{
    vec_each (thread, &stop->threads) {
        const struct patch *patch = patch_over(manifest, registers_pc(&thread->regs));
        if (patch && !move_thread(thread, patch, err))
            return false;
    }
    log_line("threads moved");
    for (const struct patch *patch = manifest->patches; patch < manifest->patches + manifest->patch_count;
         patch++) {
        if (!thread_write_code(stop->threads.items, &access->memory, patch->address, patch->jump,
                               PATCH_BYTES))
            return error_errno(err, "cannot write to the code of pid %d", access->process->pid);
        log_line("entry patched");
    }
    return true;
}

// Whether its library was unloaded, and something else has the address: code that we have written to is a
// private copy for as long as it is mapped.
static bool is_replaced(const struct process *process, const struct maps *maps, const struct patch *patch)
{
    const struct mapping *mapping = maps_find(maps, patch->address);
    if (!patch->steps || !mapping)
        return false;
    scoped_pagemap struct pagemap pagemap = {.fd = -1};
    uint64_t entry = 0;
    return !mapping->executable ||
           (pagemap_open(&pagemap, process, ERROR_LOGGED) &&
            pagemap_read(&pagemap, patch->address, &entry, 1) && entry & PAGEMAP_FILE);
}

void patching_forget_unloaded(const struct remote_access *access, const struct maps *maps,
                              struct manifest *manifest)
{
    for (struct patch *patch = manifest->patches; patch < manifest->patches + manifest->patch_count; patch++)
        if (patch->steps && !holds(&access->memory, patch->address, patch->jump) &&
            (!maps_find(maps, patch->address) || holds(&access->memory, patch->address, patch->original) ||
             is_replaced(access->process, maps, patch)))
            patch->address = 0;
}

bool patching_undo(const struct remote_access *access, const struct stop *stop, const struct maps *maps,
                   const struct manifest *manifest)
{
    const struct memory *memory = &access->memory;
    bool clean = true;
    for (const struct patch *patch = manifest->patches; patch < manifest->patches + manifest->patch_count;
         patch++) {
        uint8_t bytes[PATCH_BYTES];
        if (!memory_read(memory, patch->address, bytes, sizeof bytes)) // its library was unloaded
            continue;
        if (memcmp(bytes, patch->jump, sizeof bytes) == 0) {
            clean &=
                thread_write_code(stop->threads.items, memory, patch->address, patch->original, PATCH_BYTES);
            log_line("entry restored");
        } else if (memcmp(bytes, patch->original, sizeof bytes) != 0) {
            clean &= is_replaced(access->process, maps, patch);
        }
    }
    return clean;
}
