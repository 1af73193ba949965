// Tables are read from the address space, or from the mapped file, and never by a path: the file there may
// have been replaced.
#include "unwind/tables.h"

#include "agent/image.h"
#include "base/file.h"
#include "unwind/agent_binary.h"

#include <dwarf.h>
#include <libunwind-ptrace.h>
#include <string.h>

// The agent's .eh_frame_hdr and .eh_frame. They stay in the inspector, and are read as if they lay in its
// image.
EMBED_FILE(agent_frames, BUILD_DIR "/agent-frames.bin");

#define LOCAL_ADDRESS (1ULL << 62) // marks an address that is in our own memory
#define EXTENDED_LENGTH UINT32_MAX

// libunwind exports it for this use, and has no header for it.
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t address, unw_dyn_info_t *table,
                                       unw_proc_info_t *info, int need_unwind_info, void *argument);

// .eh_frame_hdr, as every linker writes it. The entries follow.
struct header {
    uint8_t version, frames_encoding, count_encoding, entry_encoding;
    uint32_t frames, count;
};

// Both are counted from the table's base.
struct entry {
    int32_t code, description;
};

struct index {
    uint64_t base;
    VEC(struct entry) entries;
};

bool unwind_tables_open(struct unwind_tables *tables, struct modules *modules)
{
    struct space space;
    if (!space_open(&space, modules, (struct space_options){.swap_in = true, .without_usage = true},
                    ERROR_LOGGED) &&
        tables->space.modules) { // the last mappings still lead to the files
        space_close(&space);
        return false;
    }
    space_close(&tables->space);
    tables->space = space;
    const struct agent_mapping *image = agent_mappings_of_kind(&space.agent_mappings, MAPPING_IMAGE);
    if (!image || image->start == tables->agent_base || !agent_binary_is_in(space.memory, image->start))
        return false;
    tables->agent_base = image->start;
    return true;
}

void unwind_tables_deinit(struct unwind_tables *tables)
{
    map_each (slot, &tables->indexes) {
        vec_deinit(&((struct index *)slot->value)->entries);
        free(slot->value);
    }
    map_deinit(&tables->indexes);
    space_close(&tables->space);
}

bool unwind_tables_in_agent(const struct unwind_tables *tables, uint64_t address)
{
    return tables->agent_base && address - tables->agent_base - IMAGE_CODE < IMAGE_READER - IMAGE_CODE &&
           !modules_at(tables->space.modules, address);
}

static bool read_own(const void *bytes, size_t size, uint64_t offset, uint64_t *word)
{
    *word = 0;
    if (offset < size)
        memcpy(word, (const char *)bytes + offset, MIN(sizeof *word, size - offset));
    return offset < size;
}

bool unwind_tables_read(struct unwind_tables *tables, uint64_t address, uint64_t *word)
{
    if (modules_at(tables->space.modules, address))
        return space_read(&tables->space, address, word, sizeof *word);
    map_each (slot, &tables->indexes) {
        const struct index *index = slot->value;
        if (read_own(index->entries.items, index->entries.count * sizeof(struct entry),
                     address - (LOCAL_ADDRESS | (uintptr_t)index->entries.items), word))
            return true;
    }
    return tables->agent_base && read_own(agent_frames, (size_t)(agent_frames_end - agent_frames),
                                          address - tables->agent_base - IMAGE_FRAMES, word);
}

static int compare_entries(const void *left, const void *right)
{
    return COMPARE(((const struct entry *)left)->code, ((const struct entry *)right)->code);
}

// A static program has only .eh_frame. Compilers give each function's start as 32 bits from the field itself.
static const struct index *index_of(struct unwind_tables *tables, struct module *module)
{
    struct index *index = map_get(&tables->indexes, (uintptr_t)module);
    uint64_t size = 0;
    if (index)
        return index;
    map_put(&tables->indexes, (uintptr_t)module, index = xcalloc(1, sizeof *index));
    module_section(module, ".eh_frame", &index->base, &size);
    struct {
        uint32_t length, common; // the CIE pointer, which is 0 in a CIE
        int32_t code;
    } record;
    for (uint64_t at = 0; at < MIN(size, INT32_MAX); at += sizeof record.length + record.length) {
        if (!space_read(&tables->space, index->base + at, &record, sizeof record) ||
            record.length == EXTENDED_LENGTH)
            break;
        if (record.length && record.common)
            vec_push(&index->entries, (struct entry){(int32_t)(at + offsetof(__typeof__(record), code) +
                                                               (uint64_t)record.code),
                                                     (int32_t)at});
    }
    vec_sort(&index->entries, compare_entries);
    return index;
}

static unw_dyn_remote_table_info_t table_at(struct unwind_tables *tables, uint64_t address)
{
    uint64_t words[2] = {0};
    struct header header;
    unwind_tables_read(tables, address, &words[0]);
    unwind_tables_read(tables, address + WORD, &words[1]);
    memcpy(&header, words, sizeof header);
    bool usual = header.version == 1 && (header.frames_encoding & 7) == DW_EH_PE_udata4 &&
                 header.count_encoding == DW_EH_PE_udata4 &&
                 header.entry_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
    return (unw_dyn_remote_table_info_t){
        .segbase = address, .table_data = address + sizeof header, .table_len = usual ? header.count : 0};
}

static unw_dyn_remote_table_info_t table_of(struct unwind_tables *tables, struct module *module)
{
    if (module->eh_frame_hdr)
        return table_at(tables, module->eh_frame_hdr);
    const struct index *index = index_of(tables, module);
    return (unw_dyn_remote_table_info_t){.segbase = index->base,
                                         .table_data = LOCAL_ADDRESS | (uintptr_t)index->entries.items,
                                         .table_len = index->entries.count};
}

// libunwind's own search, which also knows .debug_frame where it was built to. It needs a live process.
static int find_by_path(pid_t pid, unw_addr_space_t space, uint64_t address, unw_proc_info_t *info,
                        int need_unwind_info)
{
    void *context = _UPT_create(pid);
    int result = context ? _UPT_find_proc_info(space, address, info, need_unwind_info, context) : -UNW_ENOMEM;
    _UPT_destroy(context);
    return result;
}

int unwind_tables_find(struct unwind_tables *tables, unw_addr_space_t space, uint64_t address,
                       unw_proc_info_t *info, int need_unwind_info, void *argument)
{
    struct module *module = modules_at(tables->space.modules, address);
    const struct process *process = tables->space.memory->process;
    if (!module && !unwind_tables_in_agent(tables, address))
        return -UNW_ENOINFO;
    unw_dyn_info_t table = {
        .start_ip = address, .end_ip = address + 1, .format = UNW_INFO_FORMAT_REMOTE_TABLE};
    table.u.rti = module ? table_of(tables, module) : table_at(tables, tables->agent_base + IMAGE_FRAMES);
    if (table.u.rti.table_len)
        return UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, info, need_unwind_info, argument);
    return process->dir >= 0 ? find_by_path(process->pid, space, address, info, need_unwind_info)
                             : -UNW_ENOINFO;
}
