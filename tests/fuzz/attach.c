// An answer on a JVM's attach socket, taken as a histogram and as a list of properties.
#include "fuzz.h"

#include "jvm/hotspot/attach.h"
#include "jvm/hotspot/listener.h"
#include "jvm/objects/histogram.h"

HARNESS(attach)
{
    scoped_free char *answer = input_text(&input), *result = attach_parse(answer, "jcmd", ERROR_LOGGED);
    if (!result)
        return false;
    bool has_port = listener_port_after(result, "sun.jdwp.listenerAddress=") != 0;
    SCOPED(type_list_deinit) struct type_list types = {0};
    scoped_histogram struct histogram histogram = {.list = &types};
    bool whole = histogram_parse(&histogram, result, ERROR_LOGGED);
    histogram_finish(&histogram);
    vec_each (type, &types.rows)
        REQUIRE(type->live_count > 0 && (type->live_bytes >= 0 || type->live_bytes == UNKNOWN));
    return has_port || (whole && types.rows.count);
}
