// A Java thread in native code. From the innermost, its frames are a compiled native method; a compiled
// method with another inlined into it; the stub by which native code has called that; and an interpreted
// method.
//
// The reader trusts nothing, so every field may be damaged. `state` is the thread's, and `frame` is the
// interpreted frame's pointer into its bytecode.
#pragma once

#include "scripts.h"

enum java_variant {
    JAVA_SPLIT = 1 << 0, // an nmethod's tables lie apart from it, and numbers avoid the byte 0, as in JDK 25
    JAVA_DEOPTIMISED = 1 << 1, // the compiled frame returns to a handler
    JAVA_VARIANTS = 1 << 2,
};

struct script_model java_script_model(unsigned variant);
