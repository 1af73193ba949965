// Java values as text. Each function gives a new string, or NULL if there is nothing to show.
#pragma once

#include "jvm/wire/mirror.h"

#define GLIMPSE_CHARS 80
#define STRING_CHARS_MAX 4096

char *primitive_text(struct java_value value);
// The start of a java.lang.String, in UTF-8; "..." marks a cut.
char *string_text(struct mirror *mirror, uint64_t string, size_t limit);
// The same for part of a byte[].
char *bytes_text(struct mirror *mirror, uint64_t array, size_t first, size_t count, size_t limit);
// A short preview of an object's value: a string's text, an array's length.
char *java_glimpse(struct mirror *mirror, uint64_t object, const struct java_class *class);
// Takes over `text`.
char *quoted(char *text);
