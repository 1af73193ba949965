// What differs between the releases of Go. `scripts/go-layout` prints a row.
#pragma once

#include "memory/module.h"

#define GO_VERSION_BYTES 32

// Offsets, by the runtime's names for its structures and their members.
struct go_layout {
    unsigned minor; // 19 for Go 1.19
    struct {
        uint16_t gofunc;
    } module;
    struct {
        uint16_t nfuncdata; // the offsets of its tables follow that
    } func;
    struct {
        uint16_t size, name, parentPc;
    } inlined;
    struct {
        uint16_t size, sched_bp, atomicstatus, goid, gopc;
    } g;
    struct {
        uint16_t heapLive, heapMarked, heapInUse, heapFree;
    } controller;
    struct {
        uint16_t numgc;
    } stats;
    struct {
        uint32_t allspans, arenas;
    } heap;
    struct {
        uint16_t state, elemsize;
    } span;
};

// The program's module if Go's linker has built it; else NULL.
struct module *go_module(const struct modules *modules);
// Fails, naming the release, if it is not known.
const struct go_layout *go_layout_of(struct module *program, struct error *err);
