// Where HotSpot keeps things in a frame, in words from its frame pointer. The VM's tables do not tell; these
// are from its frame_x86.hpp and frame_aarch64.hpp.
#pragma once

enum {
    SLOT_RETURN = 1,
    SLOT_SENDER_SP = -1,
    SLOT_METHOD = -3,
#ifdef __aarch64__
    SLOT_CALL_WRAPPER = -8,
    SLOT_BCP = -9,
#else
    SLOT_CALL_WRAPPER = -6,
    SLOT_BCP = -8,
#endif
};
