// Values as `object` and `instances` show them.
#pragma once

#include "ruby/objects/slots.h"

// A new string, or NULL: the start of a String, the size of a container, the name of a class.
char *ruby_glimpse(struct ruby_reader *reader, const struct ruby_object *object);
// For a value that is no object: its class, and a new string for itself. NULL for an unset variable.
const char *ruby_immediate(struct ruby_reader *reader, uint64_t value, char **text);
