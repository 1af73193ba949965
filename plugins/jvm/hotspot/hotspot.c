#include "jvm/hotspot/hotspot.h"

#include "memory/space.h"

#include <string.h>

#define ENTRIES_MAX 8192
#define NAME_BYTES_MAX 128

struct tables {
    struct module *library;
    struct space *space;
};

static uint64_t word_at(struct tables *tables, uint64_t address)
{
    return space_word(tables->space, address);
}

// The string that the word at `address` points to, or NULL.
static char *string_at(struct tables *tables, uint64_t address)
{
    return space_string(tables->space, word_at(tables, address), NAME_BYTES_MAX);
}

static uint64_t exported(struct tables *tables, const char *suffix)
{
    scoped_free char *name = xasprintf("gHotSpotVM%s", suffix);
    return word_at(tables, module_export(tables->library, name));
}

static void read_fields(struct hotspot *vm, struct tables *tables)
{
    uint64_t entry = exported(tables, "Structs"), stride = exported(tables, "StructEntryArrayStride");
    uint64_t type = exported(tables, "StructEntryTypeNameOffset");
    uint64_t name = exported(tables, "StructEntryFieldNameOffset");
    uint64_t offset = exported(tables, "StructEntryOffsetOffset");
    uint64_t address = exported(tables, "StructEntryAddressOffset");
    for (; entry && stride && vm->fields.count < ENTRIES_MAX; entry += stride) {
        scoped_free char *type_text = string_at(tables, entry + type),
                         *name_text = string_at(tables, entry + name);
        if (!type_text || !name_text)
            break;
        vec_push(&vm->fields, (struct hotspot_field){.type = TAKE(type_text),
                                                     .name = TAKE(name_text),
                                                     .place = word_at(tables, entry + address)
                                                                  ?: word_at(tables, entry + offset)});
    }
}

static void read_types(struct hotspot *vm, struct tables *tables)
{
    uint64_t entry = exported(tables, "Types"), stride = exported(tables, "TypeEntryArrayStride");
    uint64_t name = exported(tables, "TypeEntryTypeNameOffset"),
             size = exported(tables, "TypeEntrySizeOffset");
    for (char *type; entry && vm->types.count < ENTRIES_MAX && (type = string_at(tables, entry + name));
         entry += stride)
        vec_push(&vm->types, (struct hotspot_field){.type = type, .place = word_at(tables, entry + size)});
}

static void read_flags(struct hotspot *vm, struct tables *tables)
{
    const char *types = "JVMFlag Flag";
    uint64_t flag = hotspot_word(vm, 0, types, "flags"), stride = hotspot_type_bytes(vm, types);
    uint64_t name = hotspot_address(vm, flag, types, "_name"),
             value = hotspot_address(vm, flag, types, "_addr");
    if (!flag || !stride || !name || !value)
        return;
    for (char *text; vm->flags.count < ENTRIES_MAX && (text = string_at(tables, name));
         name += stride, value += stride)
        vec_push(&vm->flags, (struct hotspot_flag){.name = text, .address = word_at(tables, value)});
}

uint64_t hotspot_flag_address(const struct hotspot *vm, const char *name)
{
    vec_each (flag, &vm->flags)
        if (strcmp(flag->name, name) == 0)
            return flag->address;
    return 0;
}

bool hotspot_init(struct hotspot *vm, struct modules *modules, struct error *err)
{
    *vm = (struct hotspot){.modules = modules};
    if (!modules_refresh(modules, err))
        return false;
    scoped_space struct space space = {0};
    struct tables tables = {.library = modules_named(modules, "libjvm.so"), .space = &space};
    if (!tables.library)
        return error_again(err, "the JVM has not started yet") || error_remedy(err, "try again in a moment");
    if (!space_open(&space, modules, (struct space_options){.swap_in = true, .without_usage = true}, err))
        return false;
    read_fields(vm, &tables);
    read_types(vm, &tables);
    read_flags(vm, &tables);
    return hotspot_flag_address(vm, "DisableAttachMechanism") ||
           error_again(err, "pid %d runs no HotSpot VM that meminspect knows", modules->process->pid) ||
           error_remedy(err, "--jdwp works with any JVM that listens");
}

void hotspot_deinit(struct hotspot *vm)
{
    vec_each (field, &vm->fields) {
        free(field->type);
        free(field->name);
    }
    vec_each (flag, &vm->flags)
        free(flag->name);
    vec_each (type, &vm->types)
        free(type->type);
    vec_deinit(&vm->types);
    vec_deinit(&vm->fields);
    vec_deinit(&vm->flags);
}

static bool is_among(const char *word, const char *words)
{
    for (size_t length; (length = strcspn(words, " ")); words += length + (words[length] == ' '))
        if (strlen(word) == length && memcmp(word, words, length) == 0)
            return true;
    return false;
}

uint64_t hotspot_address(const struct hotspot *vm, uint64_t object, const char *types, const char *name)
{
    vec_each (field, &vm->fields)
        if (strcmp(field->name, name) == 0 && is_among(field->type, types))
            return object + field->place;
    return 0;
}

int64_t hotspot_offset(const struct hotspot *vm, const char *types, const char *name)
{
    uint64_t address = hotspot_address(vm, WORD, types, name);
    return address >= WORD && address < UINT16_MAX ? (int64_t)(address - WORD) : UNKNOWN;
}

uint64_t hotspot_type_bytes(const struct hotspot *vm, const char *types)
{
    vec_each (type, &vm->types)
        if (is_among(type->type, types))
            return type->place;
    return 0;
}

unsigned hotspot_release(const struct hotspot *vm)
{
    return (uint32_t)hotspot_word(vm, 0, "Abstract_VM_Version", "_vm_major_version");
}

uint64_t hotspot_word(const struct hotspot *vm, uint64_t object, const char *types, const char *name)
{
    uint64_t address = hotspot_address(vm, object, types, name), word = 0;
    return address && memory_read(&vm->modules->memory, address, &word, sizeof word) ? word : 0;
}

bool hotspot_flag(const struct hotspot *vm, const char *name, bool otherwise)
{
    uint8_t value = 0;
    return memory_read(&vm->modules->memory, hotspot_flag_address(vm, name), &value, 1) ? value != 0
                                                                                        : otherwise;
}
