#include "trace/counters/known_site.h"

struct known_site *site_table_site(const struct site_table *site_table, uint32_t id)
{
    return id < site_table->sites.count ? site_table->sites.items[id] : NULL;
}
