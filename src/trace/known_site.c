#include "trace/known_site.h"

struct known_site *catalog_site(const struct catalog *catalog, uint32_t id)
{
    return id < catalog->sites.count ? catalog->sites.items[id] : NULL;
}
