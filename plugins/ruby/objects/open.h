// Starting and ending a reading of Ruby's objects.
#pragma once

#include "ruby/objects/reader.h"

// Enough for sizes and the names of classes. Close it even on failure.
bool ruby_reader_open(struct ruby_reader *reader, struct modules *modules, struct error *err);
// Enough for variables and their names too.
bool ruby_reader_open_all(struct ruby_reader *reader, struct modules *modules, struct error *err);
void ruby_reader_close(struct ruby_reader *reader);
