// hsperfdata.
#include "fuzz.h"

#include "jvm/hotspot/perfdata.h"

HARNESS(perfdata)
{
    scoped_perfdata struct perfdata data = {.address = 1, .bytes = input_copy(input), .size = input.size};
    scoped_free char *text = perfdata_text(&data, "java.rt.vmArgs");
    uint64_t address = perfdata_counter(&data, "sun.rt.createVmEndTime");
    REQUIRE(!address || address + sizeof(uint64_t) <= data.address + data.size);
    return text && address;
}
