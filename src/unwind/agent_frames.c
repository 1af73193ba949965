#include "unwind/agent_frames.h"

#include "base/file.h"
#include "trace/image.h"
#include "trace/installed_agent.h"

#include <string.h>

EMBED_FILE(agent_frames_file, BUILD_DIR "/agent-frames.elf");

static void open_tables(struct agent_frames *frames)
{
    size_t size = (size_t)(agent_frames_file_end - agent_frames_file);
    frames->elf_bytes = memcpy(xmalloc(size), agent_frames_file, size); // libelf may write to it
    elf_version(EV_CURRENT);
    frames->elf = elf_memory(frames->elf_bytes, size);
    frames->dwarf = dwarf_begin_elf(frames->elf, DWARF_C_READ, NULL);
}

bool agent_frames_refresh(struct agent_frames *frames, const struct maps *maps, const struct memory *memory)
{
    scoped_vec agent_mapping_list agent_mappings = {0};
    agent_mappings_find(maps, &agent_mappings);
    const struct agent_mapping *image = agent_mappings_of_kind(&agent_mappings, MAPPING_IMAGE);
    if (!image || image->start == frames->image_base || !image_is_this_builds(memory, image->start))
        return false;
    if (!frames->elf_bytes)
        open_tables(frames);
    frames->image_base = image->start;
    return true;
}

Dwarf_Frame *agent_frames_at(const struct agent_frames *frames, uint64_t address)
{
    Dwarf_CFI *table = frames->image_base ? dwarf_getcfi(frames->dwarf) : NULL;
    Dwarf_Frame *frame = NULL;
    return table && dwarf_cfi_addrframe(table, address - frames->image_base, &frame) == 0 ? frame : NULL;
}

void agent_frames_deinit(struct agent_frames *frames)
{
    dwarf_end(frames->dwarf);
    elf_end(frames->elf);
    free(frames->elf_bytes);
}
