#include "runtime/runtime.h"

const struct plugin *plugin_detect(struct modules *modules)
{
    registry_each (plugin, plugins)
        if ((*plugin)->detect(modules))
            return *plugin;
    return NULL;
}
