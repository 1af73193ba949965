// Who may ask: tokens, and the origin of a browser's request.
#pragma once

#include "base/error.h"

#include <stddef.h>

// Each gives a new string, or NULL.
char *token_generate(struct error *err);
char *token_read(const char *path, struct error *err);
// The token in the text of a file. White space around it and a byte order mark do no harm.
char *token_parse(const char *text, size_t size, struct error *err);

// A constant-time comparison. `offered` may be NULL.
bool token_matches(const char *token, const char *offered);

// Whether a browser sent the request for a page of another origin, by the values of the headers Origin,
// Sec-Fetch-Site and Host. Any may be NULL.
bool is_cross_origin(const char *origin, const char *fetch_site, const char *host);
