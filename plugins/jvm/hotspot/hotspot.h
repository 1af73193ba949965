// A HotSpot VM as it describes itself to debuggers (gHotSpotVMStructs), so that no offset is ever guessed.
// All of this only reads.
#pragma once

#include "base/checked.h"
#include "memory/module.h"

struct hotspot_field {
    char *type, *name;
    uint64_t place; // the address of a static field, else the offset
};

struct hotspot {
    struct modules *modules;
    VEC(struct hotspot_field) fields;
    VEC(struct hotspot_field) types; // without a `name`; `place` is the size
    VEC(struct hotspot_flag {
        char *name;
        uint64_t address;
    })
    flags;
};

// Call hotspot_deinit() even on failure.
bool hotspot_init(struct hotspot *vm, struct modules *modules, struct error *err);
void hotspot_deinit(struct hotspot *vm);

// The address of a field of `object`, which is 0 for a static field. Fields move between releases, so `types`
// may hold several, separated by spaces. 0 if there is no such field.
uint64_t hotspot_address(const struct hotspot *vm, uint64_t object, const char *types, const char *name);
// The 8-byte value of that field, or 0.
uint64_t hotspot_word(const struct hotspot *vm, uint64_t object, const char *types, const char *name);
// The offset of a field that is not static, or UNKNOWN.
int64_t hotspot_offset(const struct hotspot *vm, const char *types, const char *name);
// The size of the first of `types` that this release has, or 0.
uint64_t hotspot_type_bytes(const struct hotspot *vm, const char *types);
// 17 for JDK 17; 0 if it does not say.
unsigned hotspot_release(const struct hotspot *vm);
// Where a -XX flag's value is, or 0.
uint64_t hotspot_flag_address(const struct hotspot *vm, const char *name);
// A -XX flag's value, however it was set; `otherwise` if this release has no such flag.
bool hotspot_flag(const struct hotspot *vm, const char *name, bool otherwise);
