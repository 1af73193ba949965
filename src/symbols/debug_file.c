#include "symbols/debug_file.h"

#include "base/file.h"
#include "base/text.h"
#include "symbols/debuginfod.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>
#include <zlib.h>

char *module_build_id_text(const struct module *module)
{
    char *text = xcalloc(2 * module->build_id_size + 1, 1);
    for (size_t i = 0; i < module->build_id_size; i++)
        snprintf(text + 2 * i, 3, "%02x", module->build_id[i]);
    return text;
}

static uint32_t checksum(int fd)
{
    uint8_t block[65536];
    unsigned long sum = 0;
    for (ssize_t got; (got = read(fd, block, sizeof block)) > 0;)
        sum = crc32(sum, block, (unsigned)got);
    return (uint32_t)sum;
}

static int checked(const struct module *module, int fd, uint32_t link_checksum)
{
    if (fd < 0)
        return -1;
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool right = elf && (module->build_id_size ? module_matches(module, elf) : checksum(fd) == link_checksum);
    elf_end(elf);
    if (right)
        return fd;
    close(fd);
    return -1;
}

// Takes `path`.
static int try_path(const struct module *module, char *path, uint32_t link_checksum)
{
    int fd = checked(module, process_open_path(module->owner->process, path), link_checksum);
    if (fd < 0)
        fd = checked(module, file_open_regular(path), link_checksum);
    free(path);
    return fd;
}

int debug_file_open(struct module *module)
{
    scoped_free char *id = module_build_id_text(module);
    int fd = *id ? try_path(module, xasprintf("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2), 0) : -1;
    GElf_Word sum = 0;
    module_symtab(module);
    const char *link = module->elf ? dwelf_elf_gnu_debuglink(module->elf, &sum) : NULL;
    int directory = (int)(text_basename(module->path) - module->path);
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {"/usr/lib/debug", ""}};
    for (size_t i = 0; fd < 0 && link && i < COUNT_OF(places); i++)
        fd = try_path(
            module, xasprintf("%s%.*s%s%s", places[i][0], directory, module->path, places[i][1], link), sum);
    if (fd < 0 && *id && module->path[0] != '[')
        fd = checked(module, debuginfod_fetch(id, text_basename(module->path)), 0);
    return fd;
}
