// Damage to the headers, notes and first pages of a small core file, on which the reports then run. Each
// change is a place, a width and a value.
#include "fuzz.h"

#include "../support/core_model.h"
#include "base/page.h"
#include "inspection/core_target.h"
#include "report/command.h"

#define PAGE PAGE_BYTES_MIN
#define PROGRAM 0x400000UL
#define PATH "/nonexistent/program"

struct program {
    Elf64_Ehdr header;
    Elf64_Phdr segments[4];
    Elf64_Nhdr note;
    char owner[4], build_id[20];
};

static const union {
    struct program program;
    uint8_t page[PAGE];
} first_page = {{
    .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
               .e_phoff = sizeof(Elf64_Ehdr),
               .e_phnum = 4},
    .segments =
        {{.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_memsz = 2 * PAGE},
         {.p_type = PT_LOAD, .p_flags = PF_R | PF_W, .p_vaddr = 2 * PAGE, .p_filesz = PAGE, .p_memsz = PAGE},
         {.p_type = PT_NOTE, .p_vaddr = offsetof(struct program, note), .p_filesz = 36},
         {.p_type = PT_GNU_EH_FRAME, .p_vaddr = 2 * PAGE}},
    .note = {4, 20, NT_GNU_BUILD_ID},
    .owner = "GNU",
    .build_id = "no such file exists",
}};

static const uint64_t data[PAGE / WORD] = {[32] = PROGRAM + 600, PROGRAM + 2 * PAGE};

static const struct model_segment segments[] = {
    {{PROGRAM, PROGRAM + PAGE}, PF_R | PF_X, &first_page, PATH},
    {{PROGRAM + PAGE, PROGRAM + 2 * PAGE}, PF_R | PF_X, NULL, PATH},
    {{PROGRAM + 2 * PAGE, PROGRAM + 3 * PAGE}, PF_R | PF_W, data, PATH},
    {{16 * MIB, 16 * MIB + PAGE}, PF_R | PF_W, data, "/dev/zero (deleted)"},
    {{32 * MIB, 64 * MIB}, 0, NULL, NULL},
    {{GIB, GIB + PAGE}, PF_R | PF_W, data, NULL},
};

// A width of 0 cuts the file short.
static void damage(struct core_image *image, struct input input)
{
    while (input.size) {
        uint64_t place = input_take(&input, 2), width = input_take(&input, 1) % (WORD + 1);
        uint64_t value = input_take(&input, WORD);
        size_t at = place % (image->headers_size + sizeof(struct program));
        at = at < image->headers_size ? at : image->memory_start + (at - image->headers_size);
        if (width)
            memcpy(image->bytes + at, &value, width);
        else
            image->size = MIN(image->size, place);
    }
}

static void check_mappings(const struct memory *memory)
{
    scoped_smaps struct smaps smaps;
    uint64_t end = 0, word;
    REQUIRE(memory_usage(memory, &smaps, ERROR_LOGGED));
    vec_each (mapping, &smaps.maps.list) {
        REQUIRE(mapping->start >= end && mapping->end > mapping->start);
        REQUIRE(smaps_usage(&smaps, mapping)->rss_bytes <= mapping->end - mapping->start);
        end = mapping->end;
        memory_read(memory, end - WORD / 2, &word, sizeof word);
    }
}

DAMAGE_HARNESS(core)
{
    static const char *const reports[] = {"status", "maps", "threads", "rss", "leaks"};
    const char *folder = fuzz_folder("core");
    scoped_free char *path = xasprintf("%s/core", folder);
    struct core_image image =
        core_model_write((struct core_model){segments, COUNT_OF(segments), input.size % 2});
    damage(&image, input);
    fuzz_write(folder, "core", image.bytes, image.size);
    free(image.bytes);
    unsetenv("DEBUGINFOD_URLS");
    SCOPED(inspection_deinit) struct inspection inspection;
    REQUIRE(inspection_init(&inspection, &(struct inspection_options){.interval_ms = 1000}, ERROR_LOGGED));
    struct target *target = core_target_add(&inspection, path, ERROR_LOGGED);
    if (!target)
        return false;
    REQUIRE(target->modules.process->dir < 0 && target->modules.process->pidfd < 0);
    check_mappings(&target->modules.memory);
    for (size_t i = 0; i < COUNT_OF(reports); i++) {
        scoped_table struct table table = {0};
        command_run_line(&inspection, reports[i], (struct command_options){.default_limit = QUERY_ALL},
                         &table, ERROR_LOGGED);
    }
    return target->modules.loaded.count == 1;
}
