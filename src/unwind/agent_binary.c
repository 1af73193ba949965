#include "unwind/agent_binary.h"

#include "agent/image.h"
#include "base/file.h"

#include <string.h>

EMBED_FILE(agent_code, BUILD_DIR "/agent.bin");

struct agent_binary agent_binary(void)
{
    return (struct agent_binary){agent_code, (size_t)(agent_code_end - agent_code)};
}

bool agent_binary_is_in(const struct memory *memory, uint64_t image_base)
{
    size_t size = agent_binary().size;
    scoped_free char *code = xmalloc(size);
    return memory_read(memory, image_base + IMAGE_CODE, code, size) && memcmp(code, agent_code, size) == 0;
}
