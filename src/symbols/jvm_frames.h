#pragma once

#include "base/memory.h"
#include "base/text.h"

// A JVM's frames come from a script reader too. But a file's name, without its package, says too little, so
// they are shown and blamed by their methods.
static inline bool is_jvm_frame(const char *function, const char *file)
{
    static const char *const endings[] = {".java", ".kt", ".scala", ".groovy", ".clj", ".class"};
    for (size_t i = 0; function && file && i < COUNT_OF(endings); i++)
        if (text_ends(file, endings[i]))
            return true;
    return false;
}
