// hsperfdata: the counters that jstat shows. We read them in the VM's memory, where they are even if their
// file has been deleted, or -XX:+PerfDisableSharedMem is set.
#pragma once

#include "jvm/hotspot/hotspot.h"

struct perfdata {
    uint64_t address; // in the VM
    uint8_t *bytes;   // a copy
    size_t size;
};

// Empty under -XX:-UsePerfData.
void perfdata_read(struct perfdata *data, const struct hotspot *vm);
void perfdata_deinit(struct perfdata *data);
#define scoped_perfdata SCOPED(perfdata_deinit)

// Where a 64-bit counter's value is in the VM, or 0.
uint64_t perfdata_counter(const struct perfdata *data, const char *name);
// A new string, or NULL.
char *perfdata_text(const struct perfdata *data, const char *name);
