#include "jvm/hotspot.h"

#include <string.h>

#define ENTRIES_MAX 8192
#define NAME_BYTES_MAX 128

static uint64_t word_at(const struct hotspot *vm, uint64_t address)
{
    uint64_t word = 0;
    return address && memory_read(&vm->modules->memory, address, &word, sizeof word) ? word : 0;
}

// The string that the word at `address` points to, or NULL.
static char *string_at(const struct hotspot *vm, uint64_t address)
{
    uint64_t pointer = word_at(vm, address);
    return pointer ? memory_read_string(&vm->modules->memory, pointer, NAME_BYTES_MAX) : NULL;
}

static uint64_t exported(const struct hotspot *vm, struct module *library, const char *suffix)
{
    scoped_free char *name = xasprintf("gHotSpotVM%s", suffix);
    return word_at(vm, module_lookup(library, name));
}

static void read_fields(struct hotspot *vm, struct module *library)
{
    uint64_t entry = exported(vm, library, "Structs"),
             stride = exported(vm, library, "StructEntryArrayStride");
    uint64_t type = exported(vm, library, "StructEntryTypeNameOffset");
    uint64_t name = exported(vm, library, "StructEntryFieldNameOffset");
    uint64_t offset = exported(vm, library, "StructEntryOffsetOffset");
    uint64_t address = exported(vm, library, "StructEntryAddressOffset");
    for (; entry && stride && vm->fields.count < ENTRIES_MAX; entry += stride) {
        scoped_free char *type_text = string_at(vm, entry + type), *name_text = string_at(vm, entry + name);
        if (!type_text || !name_text)
            break;
        vec_push(&vm->fields, (struct hotspot_field){.type = TAKE(type_text),
                                                     .name = TAKE(name_text),
                                                     .place = word_at(vm, entry + address)
                                                                  ?: word_at(vm, entry + offset)});
    }
}

static uint64_t flag_bytes(const struct hotspot *vm, struct module *library)
{
    uint64_t entry = exported(vm, library, "Types"), stride = exported(vm, library, "TypeEntryArrayStride");
    uint64_t name = exported(vm, library, "TypeEntryTypeNameOffset");
    for (size_t i = 0; entry && i < ENTRIES_MAX; i++, entry += stride) {
        scoped_free char *type = string_at(vm, entry + name);
        if (!type)
            break;
        if (strcmp(type, "JVMFlag") == 0 || strcmp(type, "Flag") == 0)
            return word_at(vm, entry + exported(vm, library, "TypeEntrySizeOffset"));
    }
    return 0;
}

static void read_flags(struct hotspot *vm, struct module *library)
{
    const char *types = "JVMFlag Flag";
    uint64_t flag = hotspot_word(vm, 0, types, "flags"), stride = flag_bytes(vm, library);
    uint64_t name = hotspot_address(vm, flag, types, "_name"),
             value = hotspot_address(vm, flag, types, "_addr");
    if (!flag || !stride || !name || !value)
        return;
    for (char *text; vm->flags.count < ENTRIES_MAX && (text = string_at(vm, name));
         name += stride, value += stride)
        vec_push(&vm->flags, (struct hotspot_flag){.name = text, .address = word_at(vm, value)});
}

static uint64_t flag_address(const struct hotspot *vm, const char *name)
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
    struct module *library = modules_named(modules, "libjvm.so");
    if (!library)
        return error_again(err, "the JVM has not started yet; try again in a moment");
    read_fields(vm, library);
    read_flags(vm, library);
    return flag_address(vm, "DisableAttachMechanism") ||
           error_again(
               err, "pid %d runs no HotSpot VM that meminspect knows; --jdwp works with any JVM that listens",
               modules->process->pid);
}

void hotspot_deinit(struct hotspot *vm)
{
    vec_each (field, &vm->fields) {
        free(field->type);
        free(field->name);
    }
    vec_each (flag, &vm->flags)
        free(flag->name);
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

uint64_t hotspot_word(const struct hotspot *vm, uint64_t object, const char *types, const char *name)
{
    return word_at(vm, hotspot_address(vm, object, types, name));
}

bool hotspot_flag(const struct hotspot *vm, const char *name, bool otherwise)
{
    uint8_t value = 0;
    return memory_read(&vm->modules->memory, flag_address(vm, name), &value, 1) ? value != 0 : otherwise;
}
