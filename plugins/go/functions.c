#include "go/functions.h"

#include <string.h>

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MODULE_TEXT 176 // in moduledata
#define FUNCTIONS_MAX (1 << 24)
#define TEXT_BYTES_MAX 4096
#define INLINED_MAX 128
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define NO_VALUE (-1)

struct header {
    uint32_t magic;
    uint8_t padding[2], quantum, pointer_bytes;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, entries;
};

// Offsets in the runtime's _func.
enum {
    FUNC_NAME = 4,
    FUNC_FILES = 20,
    FUNC_LINES = 24,
    FUNC_PCDATA_COUNT = 28,
    FUNC_UNIT = 32,
};

struct function {
    struct range code;
    uint64_t record;
};

// Sets `*size` to what is left of the segment.
static const char *rest_of_segment(const struct module *module, uint64_t address, size_t *size)
{
    size_t file_bytes = 0;
    const char *file = module->elf ? elf_rawfile(module->elf, &file_bytes) : NULL;
    vec_each (segment, &module->segments) {
        uint64_t into = address - module->bias - segment->p_vaddr;
        if (file && segment->p_type == PT_LOAD && into < segment->p_filesz &&
            segment->p_offset < file_bytes && into < file_bytes - segment->p_offset) {
            *size = MIN(segment->p_filesz, file_bytes - segment->p_offset) - into;
            return file + segment->p_offset + into;
        }
    }
    *size = 0;
    return NULL;
}

const void *go_file_bytes(const struct module *module, uint64_t address, size_t size)
{
    size_t rest;
    const char *bytes = rest_of_segment(module, address, &rest);
    return size <= rest ? bytes : NULL;
}

// UINT32_MAX, which the tables have for "none", if it is outside the file.
static uint32_t number_at(const struct go_functions *functions, uint64_t address)
{
    uint32_t number = UINT32_MAX;
    const void *bytes = go_file_bytes(functions->module, address, sizeof number);
    if (bytes)
        memcpy(&number, bytes, sizeof number);
    return number;
}

static const char *text_at(const struct go_functions *functions, uint64_t table, uint32_t offset)
{
    size_t rest;
    const char *text = rest_of_segment(functions->module, table + offset, &rest);
    return offset != UINT32_MAX && text && memchr(text, 0, MIN(rest, TEXT_BYTES_MAX)) ? text : NULL;
}

// A pointer as it is once the program has been loaded. It is taken from the file, which outlasts the process,
// unless the linker has left that to a relocation.
static uint64_t pointer_at(struct module *module, uint64_t address)
{
    uint64_t value = 0;
    const void *bytes = go_file_bytes(module, address, sizeof value);
    if (bytes)
        memcpy(&value, bytes, sizeof value);
    if (!value && module->bias)
        return memory_read(&module->owner->memory, address, &value, sizeof value) ? value : 0;
    return value + module->bias;
}

// The runtime's moduledata begins with the addresses of the table's header and of its names.
static bool adopt_module_data(struct go_functions *functions, uint64_t address)
{
    uint64_t table = pointer_at(functions->module, address);
    struct header header;
    const void *bytes = go_file_bytes(functions->module, table, sizeof header);
    if (!bytes)
        return false;
    memcpy(&header, bytes, sizeof header);
    if ((header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) || header.pointer_bytes != WORD ||
        !header.quantum || header.function_count > FUNCTIONS_MAX ||
        pointer_at(functions->module, address + WORD) != table + header.names)
        return false;
    functions->count = header.function_count;
    functions->quantum = header.quantum;
    functions->names = table + header.names;
    functions->units = table + header.units;
    functions->files = table + header.files;
    functions->values = table + header.values;
    functions->entries = table + header.entries;
    functions->text = pointer_at(functions->module, address + MODULE_TEXT);
    functions->funcdata = pointer_at(functions->module, address + functions->layout->module.gofunc);
    return true;
}

bool go_functions_find(struct go_functions *functions, struct module *module, const struct go_layout *layout,
                       struct error *err)
{
    static const char *const sections[] = {".go.module", ".noptrdata"};
    *functions = (struct go_functions){.module = module, .layout = layout};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        uint64_t start, size;
        if (!module_section(module, sections[i], &start, &size) || !go_file_bytes(module, start, size))
            continue;
        for (uint64_t address = start; address < start + size; address += WORD)
            if (adopt_module_data(functions, address))
                return true;
    }
    return error_again(err, "the Go program's table of functions was not found");
}

// The entries are pairs of offsets: of the code and of the record. A last one ends the code.
static struct function function_number(const struct go_functions *functions, uint64_t index)
{
    uint64_t entry = functions->entries + 8 * index;
    return (struct function){
        {functions->text + number_at(functions, entry), functions->text + number_at(functions, entry + 8)},
        functions->entries + number_at(functions, entry + 4)};
}

static bool find_function(const struct go_functions *functions, uint64_t pc, struct function *function)
{
    for (uint64_t low = 0, high = functions->count; low < high;) {
        uint64_t middle = (low + high) / 2;
        *function = function_number(functions, middle);
        if (range_holds(function->code, pc))
            return true;
        if (pc < function->code.start)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static const char *name_at(const struct go_functions *functions, uint64_t offset_address)
{
    return text_at(functions, functions->names, number_at(functions, offset_address));
}

struct range go_function_named(const struct go_functions *functions, const char *name)
{
    for (uint64_t i = 0; i < functions->count; i++) {
        struct function function = function_number(functions, i);
        const char *its = name_at(functions, function.record + FUNC_NAME);
        if (its && strcmp(its, name) == 0 && function.code.start < function.code.end)
            return function.code;
    }
    return (struct range){0};
}

// 0 at the end of the bytes.
static uint32_t take_varint(const char **bytes, size_t *rest)
{
    uint32_t value = 0;
    for (unsigned shift = 0; *rest && shift < 32; shift += 7) {
        uint8_t byte = (uint8_t) * (*bytes)++;
        --*rest;
        value |= (uint32_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return value;
    }
    return 0;
}

// A table of values by address is a run of steps: a zigzag change of the value, and for how many units
// of code it holds. `member` is where the function's record has the table's offset.
static int32_t value_at(const struct go_functions *functions, const struct function *function,
                        uint64_t member, uint64_t pc)
{
    uint32_t offset = number_at(functions, function->record + member), value = (uint32_t)NO_VALUE;
    size_t rest;
    const char *bytes = rest_of_segment(functions->module, functions->values + offset, &rest);
    for (uint64_t end = function->code.start; offset && end <= pc;) {
        uint32_t change = take_varint(&bytes, &rest), length = take_varint(&bytes, &rest);
        if (!length || (!change && end != function->code.start))
            return NO_VALUE;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += (uint64_t)length * functions->quantum;
    }
    return (int32_t)value;
}

// The address of the inlinedCall that `pc` belongs to; 0 if it is the function's own code.
static uint64_t inlined_call_at(const struct go_functions *functions, const struct function *function,
                                uint64_t pc)
{
    const struct go_layout *layout = functions->layout;
    const uint8_t *funcdata_count =
        go_file_bytes(functions->module, function->record + layout->func.nfuncdata, 1);
    uint64_t pcdata = layout->func.nfuncdata + 1,
             pcdata_count = number_at(functions, function->record + FUNC_PCDATA_COUNT);
    if (!funcdata_count || *funcdata_count <= FUNCDATA_INLINE_TREE || pcdata_count <= PCDATA_INLINE_INDEX)
        return 0;
    uint32_t tree =
        number_at(functions, function->record + pcdata + 4 * (pcdata_count + FUNCDATA_INLINE_TREE));
    int32_t index = value_at(functions, function, pcdata + 4UL * PCDATA_INLINE_INDEX, pc);
    return tree == UINT32_MAX || index < 0
               ? 0
               : functions->funcdata + tree + (uint64_t)index * layout->inlined.size;
}

static const char *file_at(const struct go_functions *functions, const struct function *function, uint64_t pc)
{
    int32_t file = value_at(functions, function, FUNC_FILES, pc);
    uint64_t index = number_at(functions, function->record + FUNC_UNIT) + (uint64_t)file;
    return file < 0
               ? NULL
               : text_at(functions, functions->files, number_at(functions, functions->units + 4 * index));
}

bool go_frames_append(const struct go_functions *functions, uint64_t return_address, bool with_callers,
                      frame_list *frames)
{
    const struct go_layout *layout = functions->layout;
    struct function function;
    uint64_t pc = return_address - 1;
    if (!find_function(functions, pc, &function))
        return false;
    for (unsigned depth = 0; depth < INLINED_MAX && range_holds(function.code, pc); depth++) {
        uint64_t call = inlined_call_at(functions, &function, pc);
        int32_t line = value_at(functions, &function, FUNC_LINES, pc);
        vec_push(frames, (struct frame){.function = name_at(functions, call ? call + layout->inlined.name
                                                                            : function.record + FUNC_NAME),
                                        .file = file_at(functions, &function, pc),
                                        .line = (unsigned)MAX(0, line),
                                        .inlined = call != 0});
        if (!call || !with_callers)
            break;
        pc = function.code.start + number_at(functions, call + layout->inlined.parentPc);
    }
    return true;
}
