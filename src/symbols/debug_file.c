#include "symbols/debug_file.h"

#include "base/file.h"
#include "base/text.h"
#include "memory/file_places.h"
#include "symbols/debuginfod.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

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
    int fd =
        module->owner ? checked(module, process_open_path(module->owner->process, path), link_checksum) : -1;
    if (fd < 0)
        fd = checked(module, file_places_open_in_sysroot(path), link_checksum);
    if (fd < 0)
        fd = checked(module, file_open_regular(path), link_checksum);
    free(path);
    return fd;
}

static int try_build_id(const struct module *module, const char *id)
{
    return try_path(module, xasprintf("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2), 0);
}

static bool has_section(int fd, const char *name)
{
    size_t names = 0;
    bool found = false;
    GElf_Shdr header;
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; !found && (section = elf_nextscn(elf, section));)
        found =
            gelf_getshdr(section, &header) && strcmp(elf_strptr(elf, names, header.sh_name) ?: "", name) == 0;
    elf_end(elf);
    return found;
}

struct wanted {
    const struct module *module;
    uint32_t link_checksum;
    const char *section; // a stripped copy has the same build ID
    int fd;
};

static bool take_if_wanted(const struct file_search *search, int fd)
{
    struct wanted *wanted = search->context;
    fd = checked(wanted->module, fd, wanted->link_checksum);
    if (fd >= 0 && has_section(fd, wanted->section))
        wanted->fd = fd;
    else
        cleanup_close(&fd);
    return wanted->fd >= 0;
}

// `link` is the name in the module's debug link, or NULL.
static int try_user_places(const struct module *module, const char *link, uint32_t link_checksum,
                           const char *section)
{
    scoped_free char *id = module_build_id_text(module);
    struct wanted wanted = {module, link_checksum, section, -1};
    if (*id || link)
        file_places_offer(&(struct file_search){.path = link ?: module->path,
                                                .build_id = *id ? id : NULL,
                                                .offer = take_if_wanted,
                                                .context = &wanted});
    return wanted.fd;
}

int debug_file_open(struct module *module)
{
    scoped_free char *id = module_build_id_text(module);
    GElf_Word sum = 0;
    bool has_names = module_symtab(module)->complete;
    const char *link = module->elf ? dwelf_elf_gnu_debuglink(module->elf, &sum) : NULL;
    int fd = try_user_places(module, link, sum, ".debug_info");
    if (fd < 0 && *id)
        fd = try_build_id(module, id);
    int directory = (int)(text_basename(module->path) - module->path);
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {"/usr/lib/debug", ""}};
    for (size_t i = 0; fd < 0 && link && i < COUNT_OF(places); i++)
        fd = try_path(
            module, xasprintf("%s%.*s%s%s", places[i][0], directory, module->path, places[i][1], link), sum);
    if (fd < 0 && !has_names)
        fd = try_user_places(module, link, sum, ".symtab");
    if (fd < 0 && *id && module->path[0] != '[')
        fd = checked(module, debuginfod_fetch("debuginfo", id, text_basename(module->path)), 0);
    return fd;
}

// A relative link starts from the folder of the file that has it, as its own root names that.
static char *resolve_link(int fd, const char *link)
{
    char path[PATH_MAX] = "";
    scoped_free char *descriptor = xasprintf("/proc/self/fd/%d", fd);
    if (link[0] == '/' || readlink(descriptor, path, sizeof path - 1) < 0)
        return xstrdup(link);
    return xasprintf("%.*s%s", (int)(text_basename(path) - path), path, link);
}

int debug_file_open_common(const struct module *module, int linking_fd, const char *link,
                           const void *build_id, size_t build_id_size)
{
    struct module wanted = {.path = (char *)link, .owner = module->owner, .build_id_size = build_id_size};
    if (build_id_size > BUILD_ID_MAX)
        return -1;
    memcpy(wanted.build_id, build_id, build_id_size);
    scoped_free char *id = module_build_id_text(&wanted);
    int fd = try_user_places(&wanted, link, 0, ".debug_str");
    if (fd < 0)
        fd = try_build_id(&wanted, id);
    if (fd < 0)
        fd = try_path(&wanted, resolve_link(linking_fd, link), 0);
    return fd < 0 ? checked(&wanted, debuginfod_fetch("debuginfo", id, text_basename(link)), 0) : fd;
}
