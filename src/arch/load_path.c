#include "arch/loads.h"

bool load_path_find(const struct memory *memory, uint64_t function, struct load_path *path)
{
    struct load loads[LOADS_MAX];
    size_t count = loads_list(memory, function, loads);
    if (count != 3 && count != 4) // a library may first load the root's address
        return false;
    *path = (struct load_path){.root = loads[count - 3].address,
                               .first = (uint64_t)loads[count - 2].displacement,
                               .second = (uint64_t)loads[count - 1].displacement};
    return true;
}

bool load_path_read(const struct memory *memory, const struct load_path *path, uint64_t *value)
{
    return memory_read(memory, path->root, value, sizeof *value) &&
           memory_read(memory, *value + path->first, value, sizeof *value) &&
           memory_read(memory, *value + path->second, value, sizeof *value);
}
