#include "trace/counters/known_site.h"

struct known_site *site_table_site(const struct site_table *site_table, uint32_t id)
{
    return id < site_table->sites.count ? site_table->sites.items[id] : NULL;
}

struct module *site_table_module(const struct site_table *site_table, uint64_t frame)
{
    uint32_t index = FRAME_MODULE(frame);
    return index < site_table->modules.count ? site_table->modules.items[index].module : NULL;
}
