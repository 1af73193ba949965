#include "proc/maps.h"

#include "base/text.h"
#include "proc/access.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

static bool number(char **next, int base, char separator, uint64_t *value)
{
    char *start = *next;
    *value = strtoull(start, next, base);
    if (*next == start || (**next != separator && **next != '\0'))
        return false;
    *next += **next != '\0';
    return true;
}

bool mapping_parse(char *line, struct mapping *mapping)
{
    *mapping = (struct mapping){0};
    if (!number(&line, 16, '-', &mapping->start) || !number(&line, 16, ' ', &mapping->end) ||
        strnlen(line, 5) < 5 || mapping->end <= mapping->start)
        return false;
    mapping->readable = line[0] == 'r';
    mapping->writable = line[1] == 'w';
    mapping->executable = line[2] == 'x';
    mapping->shared = line[3] == 's';
    line += 5;
    uint64_t major = 0, minor = 0;
    if (!number(&line, 16, ' ', &mapping->offset) || !number(&line, 16, ':', &major) ||
        !number(&line, 16, ' ', &minor) || !number(&line, 10, ' ', &mapping->inode))
        return false;
    mapping->device = makedev(major, minor);
    line += strspn(line, " ");
    mapping->deleted = text_ends(line, " (deleted)");
    if (mapping->deleted)
        line[strlen(line) - strlen(" (deleted)")] = '\0';
    mapping->path = line;
    return true;
}

bool maps_read(struct maps *maps, const struct process *process, struct error *err)
{
    *maps = (struct maps){.text = process_read_file(process, "maps")};
    if (!maps->text && (errno == EACCES || errno == EPERM))
        return access_explain(process, err);
    for (char *rest = maps->text, *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        if (mapping_parse(line, &mapping))
            vec_push(&maps->list, mapping);
    }
    return maps->list.count || process_lost(process, err);
}

void maps_deinit(struct maps *maps)
{
    vec_deinit(&maps->list);
    free(TAKE(maps->text));
}

static int compare_address(const void *address, const void *element)
{
    const struct mapping *mapping = element;
    return *(const uint64_t *)address < mapping->start ? -1 : *(const uint64_t *)address >= mapping->end;
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    if (!maps->list.count)
        return NULL;
    return bsearch(&address, maps->list.items, maps->list.count, sizeof(struct mapping), compare_address);
}

const struct mapping *maps_named(const struct maps *maps, const char *path)
{
    vec_each (mapping, &maps->list)
        if (strcmp(mapping->path, path) == 0)
            return mapping;
    return NULL;
}
