// One ELF file as a process has it loaded. Files are opened only when something is asked of them, and
// only if they are the file that is mapped: never its replacement on disk.
#pragma once

#include "memory/live.h"
#include "memory/symtab.h"
#include "proc/maps.h"

#include <time.h>

#define BUILD_ID_MAX 32

struct module {
    char *path;                // untrusted; as /proc/PID/maps or the loader gives it
    uint64_t start, end, bias; // an address in the process is `bias` plus the linked one
    uint8_t build_id[BUILD_ID_MAX];
    size_t build_id_size;
    uint64_t inode; // of its file, which identifies a module that has no build ID; 0 if unknown

    // Known only for a module that was found in the process's memory; else 0.
    struct mapping mapping; // its first of the file
    uint64_t eh_frame_hdr, dynamic;
    VEC(Elf64_Phdr) segments;
    bool executable; // the program itself

    struct module *around; // in whose hole it lies (module_holes.h), or NULL
    struct modules *owner;
    // A module of another process that has the same file open, and keeps its symbols and debug information
    // for both; or NULL. It is kept, without its owner, until its last user is destroyed.
    struct module *keeper;
    uint64_t key;             // under which it is offered as one; or 0
    unsigned users;           // other modules whose keeper it is
    bool searched, opened;    // its file has been looked for; its symbols have been read
    bool mismatched;          // the search came upon an ELF file that is not its own
    int fd;                   // -1 if the file cannot be found
    Elf *elf;                 // NULL then
    struct timespec modified; // the file's time when it was opened
    struct symtab symtab;
    struct symtab exports;    // for module_export(), until there is a `symtab`
    char *strings;            // the symbols' names, when they were read from memory
    char *elf_bytes;          // what `elf` reads, when that is no file
    struct debug_info *debug; // what symbols/debug_info.h has read of it, or NULL
    void (*debug_destroy)(struct debug_info *debug);
};

// Every module seen in one program, unloaded ones too. Pointers to modules hold until deinit.
struct modules {
    const struct process *process;
    struct memory memory;
    VEC(struct module *) all;
    VEC(struct module *) loaded;            // at the last refresh, by address
    uint64_t entry, loader_base, vdso_base; // from the auxiliary vector
};

// Of a live process. Deinit only after success.
bool modules_init(struct modules *modules, const struct process *process, struct error *err);
// Of any address space, which it takes over even on failure. `maps` saves a reading of them; it may be NULL.
bool modules_init_on(struct modules *modules, struct memory memory, const struct maps *maps,
                     struct error *err);
void modules_deinit(struct modules *modules);
// Reads the process's mappings again, and updates `loaded`.
bool modules_refresh(struct modules *modules, struct error *err);
// The same, for a caller that has just read them.
bool modules_update(struct modules *modules, const struct maps *maps, struct error *err);

// The loaded module that holds `address`, or NULL.
struct module *modules_at(const struct modules *modules, uint64_t address);
// The first loaded module whose file name starts with `prefix`, or NULL.
struct module *modules_named(const struct modules *modules, const char *prefix);
// Whether it is glibc's dynamic loader, whose file was named after the version before 2.34.
bool module_is_glibc_loader(const struct module *module);
// The address of a symbol in the program, else in the first library that has it; 0 if none does.
uint64_t modules_lookup(const struct modules *modules, const char *name);
// The module with this start and build ID, or else inode, made now if it is new. It need not be loaded any
// more.
struct module *modules_intern(struct modules *modules, const struct module *model);

// Opens the module's file. NULL if it cannot be found.
Elf *module_file(struct module *module);
// Opens its file, and gives the module that keeps what is read from that: itself, or its `keeper`.
struct module *module_keeper(struct module *module);
// Whether the file that we hold open has been overwritten in place, as `cp` does.
bool module_is_overwritten(const struct module *module);
// From the file; without one, the dynamic symbols in memory. No separate debug file is read for this.
struct symtab *module_symtab(struct module *module);
// The address of a symbol in the process, or 0.
uint64_t module_lookup(struct module *module, const char *name);
// The same for one that it exports, without reading the rest: in a large library that is most of an attach.
uint64_t module_export(struct module *module, const char *name);
// Whether its file leaves this symbol for a library to define.
bool module_imports(struct module *module, const char *name);
// Where a section lies in the process.
bool module_section(struct module *module, const char *name, uint64_t *address, uint64_t *size);
// Its contents in the file, which last as long as the module; NULL if there are none.
const void *module_section_bytes(struct module *module, const char *name, size_t *size);
// The value of a tag in the dynamic section as it stands in memory, or 0.
uint64_t module_dynamic(const struct module *module, int64_t tag);
// Whether `elf` has this module's build ID. False if the module has none.
bool module_matches(const struct module *module, Elf *elf);
// Its build ID in hexadecimal, as a new string; empty if it has none.
char *module_build_id_text(const struct module *module);
void module_destroy(struct module *module);
