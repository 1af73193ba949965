#include "trace/agent_frames.h"

#include "base/file.h"
#include "trace/image.h"
#include "trace/installed_agent.h"

#include <string.h>

EMBED_FILE(agent_frames_file, BUILD_DIR "/agent-frames.elf");

static void open_image(struct agent_frames *frames)
{
    size_t size = (size_t)(agent_frames_file_end - agent_frames_file);
    frames->image = memcpy(xmalloc(size), agent_frames_file, size); // libelf may write to it
    elf_version(EV_CURRENT);
    frames->elf = elf_memory(frames->image, size);
    frames->dwarf = dwarf_begin_elf(frames->elf, DWARF_C_READ, NULL);
}

bool agent_frames_refresh(struct agent_frames *frames, const struct maps *maps, const struct memory *memory)
{
    scoped_vec agent_mapping_list agent_mappings = {0};
    agent_mappings_find(maps, &agent_mappings);
    const struct agent_mapping *span = agent_mappings_of_kind(&agent_mappings, MAPPING_SPAN);
    if (!span || span->start == frames->span || !image_is_this_builds(memory, span->start))
        return false;
    if (!frames->image)
        open_image(frames);
    frames->span = span->start;
    return true;
}

Dwarf_Frame *agent_frames_at(const struct agent_frames *frames, uint64_t address)
{
    Dwarf_CFI *table = frames->span ? dwarf_getcfi(frames->dwarf) : NULL;
    Dwarf_Frame *frame = NULL;
    return table && dwarf_cfi_addrframe(table, address - frames->span, &frame) == 0 ? frame : NULL;
}

void agent_frames_deinit(struct agent_frames *frames)
{
    dwarf_end(frames->dwarf);
    elf_end(frames->elf);
    free(frames->image);
}
