// IDs for objects, which move. They never keep an object alive.
#include "mono/library/library.h"

#define IDS_KEPT 16384

static uint32_t handles[IDS_KEPT]; // a ring
static uint64_t last_id;

MonoObject *id_find(uint64_t id)
{
    return id && id <= last_id && last_id - id < IDS_KEPT ? mono_gchandle_get_target(handles[id % IDS_KEPT])
                                                          : NULL;
}

uint64_t id_of(MonoObject *object)
{
    // An ID that is about to be forgotten is not given out again.
    for (uint64_t id = last_id; id && last_id - id < IDS_KEPT / 2; id--)
        if (id_find(id) == object)
            return id;
    uint32_t *handle = &handles[++last_id % IDS_KEPT];
    if (*handle)
        mono_gchandle_free(*handle);
    *handle = mono_gchandle_new_weakref(object, false);
    return last_id;
}

MonoObject *id_require(uint64_t id)
{
    MonoObject *object = id_find(id);
    if (!object)
        answer_fail(id > last_id ? "no object has the ID 0x%lx; `instances TYPE` gives IDs"
                                 : "object 0x%lx has been collected, or its ID has expired; `instances TYPE` "
                                   "gives new ones",
                    id);
    return object;
}
