// The VM's tables that no exported symbol leads to. They are known by their contents.
#pragma once

#include "ruby/objects/reader.h"

// Sets the reader's `symbols`, `globals` and `generic`, as far as they are found.
void statics_find_tables(struct ruby_reader *reader);
