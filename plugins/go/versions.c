#include "go/versions.h"

#include "base/text.h"
#include "go/processor.h"

#include <stdio.h>
#include <string.h>

#define BUILD_INFO ".go.buildinfo"
// From Go 1.18 a flag in its header says that the version follows, after a byte with its length.
#define INFO_FLAGS 15
#define INFO_HAS_VERSION 2
#define INFO_VERSION 32

// clang-format off
static const struct go_layout layouts[] = {
    {.minor = 19, .module = {304}, .func = {39}, .inlined = {20, 12, 16}, .g = {392, 104, 144, 152, 296},
     .controller = {136, 184, 304, 320}, .stats = {7704}, .heap = {65856, 66016}, .span = {99, 104}},
    {.minor = 20, .module = {320}, .func = {43}, .inlined = {16, 4, 8}, .g = {392, 104, 144, 152, 296},
     .controller = {80, 128, 248, 264}, .stats = {7704}, .heap = {65824, 65984}, .span = {99, 104}},
    {.minor = 21, .module = {320}, .func = {43}, .inlined = {16, 4, 8}, .g = {408, 104, 144, 152, 280},
     .controller = {104, 152, 272, 288}, .stats = {7704}, .heap = {65864, 66032}, .span = {107, 112}},
    {.minor = 22, .module = {320}, .func = {43}, .inlined = {16, 4, 8}, .g = {424, 104, 144, 152, 280},
     .controller = {104, 152, 272, 288}, .stats = {7704}, .heap = {65864, 66032 + CACHE_LINE_PAD}, .span = {99, 104}},
    {.minor = 23, .module = {320}, .func = {43}, .inlined = {16, 4, 8}, .g = {432, 104, 152, 160, 288},
     .controller = {104, 152, 272, 288}, .stats = {7704}, .heap = {65864, 66032 + CACHE_LINE_PAD}, .span = {99, 104}},
    {.minor = 24, .module = {320}, .func = {43}, .inlined = {16, 4, 8}, .g = {440, 104, 152, 160, 288},
     .controller = {104, 152, 272, 288}, .stats = {7704}, .heap = {65864, 66032 + CACHE_LINE_PAD}, .span = {99, 104}},
    {.minor = 25, .module = {320}, .func = {43}, .inlined = {16, 4, 8}, .g = {440, 96, 144, 152, 280},
     .controller = {104, 152, 272, 288}, .stats = {7680}, .heap = {65864, 66032 + CACHE_LINE_PAD}, .span = {99, 104}},
    {.minor = 26, .module = {320}, .func = {43}, .inlined = {16, 4, 8}, .g = {456, 96, 144, 152, 288},
     .controller = {104, 152, 272, 288}, .stats = {7680}, .heap = {65864, 66032 + CACHE_LINE_PAD}, .span = {99, 104}},
};
// clang-format on

struct module *go_module(const struct modules *modules)
{
    struct module *program = modules_at(modules, modules->entry);
    uint64_t address, size;
    return program && module_section(program, BUILD_INFO, &address, &size) ? program : NULL;
}

const struct go_layout *go_layout_of(struct module *program, struct error *err)
{
    size_t size = 0;
    const char *info = module_section_bytes(program, BUILD_INFO, &size);
    char version[GO_VERSION_BYTES] = "before go1.18";
    if (info && size > INFO_VERSION && info[INFO_FLAGS] & INFO_HAS_VERSION)
        snprintf(version, sizeof version, "%.*s",
                 (int)MIN((uint8_t)info[INFO_VERSION], size - INFO_VERSION - 1), info + INFO_VERSION + 1);
    unsigned long minor = text_starts(version, "go1.") ? strtoul(version + strlen("go1."), NULL, 10) : 0;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].minor == minor)
            return &layouts[i];
    error_set(err, "meminspect does not know this release of Go (%s)", version);
    return NULL;
}
