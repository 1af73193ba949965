#include "model.h"

#include "../plain_memory.h"
#include "base/page.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#define LIBRARY 0x210000000000UL
#define LIBRARY_BYTES (16 * KIB)
#define DATA 0x210000400000UL
#define DATA_BYTES (48 * KIB)

struct field {
    uint64_t address;
    unsigned bytes;
};

static struct {
    struct plain_region regions[3];
    struct module *library;
    uint64_t library_next, data_next;
    VEC(struct field) fields;
} model;

// With it the library is found as a real one is, also when a reader refreshes the modules.
static uint64_t write_elf_header(void)
{
    Elf64_Ehdr *header = (Elf64_Ehdr *)LIBRARY;
    Elf64_Phdr *segment = (Elf64_Phdr *)(header + 1);
    *header = (Elf64_Ehdr){.e_ident = ELFMAG, .e_phoff = sizeof *header, .e_phnum = 1};
    header->e_ident[EI_CLASS] = ELFCLASS64;
    *segment = (Elf64_Phdr){.p_type = PT_LOAD, .p_flags = PF_X, .p_vaddr = LIBRARY, .p_memsz = LIBRARY_BYTES};
    return round_up((uint64_t)(segment + 1), 16);
}

static struct plain_region map_region(struct plain_region region)
{
    region.bytes =
        mmap((void *)region.start, region.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert((uint64_t)region.bytes == region.start);
    return region;
}

static void release_memory(void)
{
    for (size_t i = 0; i < COUNT_OF(model.regions); i++)
        if (model.regions[i].bytes)
            munmap(TAKE(model.regions[i].bytes), model.regions[i].size);
    vec_deinit(&model.fields);
}

struct target *model_create(struct model_options options)
{
    static const struct target_type type = {.description = "a model"};
    const struct plain_region regions[] = {
        {.start = LIBRARY, .size = LIBRARY_BYTES, .path = options.library, .executable = true},
        {.start = DATA, .size = DATA_BYTES},
        {.start = MODEL_HEAP, .size = options.heap_bytes ?: PAGE_BYTES_MIN, .swapped = options.swap_heap},
    };
    release_memory(); // a test that failed has skipped its clean-up
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        model.regions[i] = map_region(regions[i]);
    model.library_next = write_elf_header();
    model.data_next = DATA;
    struct target *target = target_create(&type, 0, NULL);
    plain_modules_init(&target->modules, model.regions, COUNT_OF(regions));
    model.library = modules_at(&target->modules, LIBRARY);
    model.library->searched = model.library->opened = true;
    return target;
}

void model_destroy(struct target **target)
{
    target_destroy(*target);
    release_memory();
}

bool model_is_mapped(uint64_t address)
{
    for (size_t i = 0; i < COUNT_OF(model.regions); i++)
        if (address - model.regions[i].start < model.regions[i].size)
            return true;
    return false;
}

static uint64_t take(uint64_t *next, size_t bytes, uint64_t end)
{
    uint64_t address = *next;
    *next += round_up(bytes, 16);
    assert(*next <= end);
    return address;
}

uint64_t model_alloc(size_t bytes)
{
    return take(&model.data_next, bytes, DATA + DATA_BYTES);
}

uint64_t model_export(const char *name, size_t bytes)
{
    uint64_t address = take(&model.library_next, bytes, LIBRARY + LIBRARY_BYTES);
    model_define(name, address);
    return address;
}

void model_define(const char *name, uint64_t address)
{
    plain_module_define(model.library, name, address, false);
}

static uint64_t read_field(struct field field)
{
    uint64_t number = 0;
    memcpy(&number, (const void *)field.address, field.bytes);
    return number;
}

uint64_t model_get(uint64_t address)
{
    return read_field((struct field){address, WORD});
}

void model_set_number(uint64_t address, uint64_t number, unsigned bytes)
{
    memcpy((void *)address, &number, bytes);
}

void model_set(uint64_t address, uint64_t word)
{
    model_set_number(address, word, WORD);
}

void model_put_bytes(uint64_t address, const void *bytes, size_t size)
{
    memcpy((void *)address, bytes, size);
    for (size_t at = 0; at < size; at += WORD)
        vec_push(&model.fields, (struct field){address + at, (unsigned)MIN(WORD, size - at)});
}

void model_put_number(uint64_t address, uint64_t number, unsigned bytes)
{
    model_put_bytes(address, &number, bytes);
}

void model_put(uint64_t address, uint64_t word)
{
    model_put_number(address, word, WORD);
}

uint64_t model_text(const char *text)
{
    uint64_t address = model_alloc(strlen(text) + 1);
    model_put_bytes(address, text, strlen(text) + 1);
    return address;
}

uint64_t model_put_load(uint64_t address, const char *opcode, uint64_t variable)
{
    uint64_t next = address + strlen(opcode) + sizeof(int32_t);
    model_put_bytes(address, opcode, strlen(opcode));
    model_put_number(next - sizeof(int32_t), variable - next, sizeof(int32_t));
    return next;
}

static struct field nth_field(uint64_t number)
{
    return model.fields.items[number % model.fields.count];
}

void model_damage(const uint8_t *changes, size_t size)
{
    for (const uint8_t *change = changes; size >= MODEL_CHANGE_BYTES;
         change += MODEL_CHANGE_BYTES, size -= MODEL_CHANGE_BYTES) {
        struct field field = nth_field(change[0] | change[1] << 8);
        uint64_t old = read_field(field), operand = 0;
        memcpy(&operand, change + 3, sizeof operand);
        const uint64_t choices[] = {
            operand,
            operand >> operand % 64, // of any magnitude
            0,
            old ^ 1ULL << operand % 64,
            old + (uint64_t)(int8_t)operand,
            old + (uint64_t)(int16_t)operand * WORD,
            nth_field(operand).address,
            read_field(nth_field(operand)),
        };
        model_set_number(field.address, choices[change[2] % COUNT_OF(choices)], field.bytes);
    }
}
