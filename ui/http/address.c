#include "http/address.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <string.h>

#define LOOPBACK "127.0.0.1"

static bool parse_tcp(const char *text, struct address *address, struct error *err)
{
    const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
    uint64_t port = 0;
    if (!parse_number(digits, UINT16_MAX, &port))
        return error_usage(err, "'%s' is not a port from 0 to 65535", digits) ||
               error_remedy(err, "for a directory, write ./%s", text);
    int length = colon ? (int)(colon - text) : 0;
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    if (!bracketed && length && (int)strcspn(text, ":[]") < length)
        return error_usage(err, "write an IPv6 address in brackets, as in [::1]:%s", digits);
    *address = (struct address){.kind = ADDRESS_TCP,
                                .name = length ? xasprintf("%.*s", length - 2 * bracketed, text + bracketed)
                                               : xstrdup(LOOPBACK),
                                .port = (unsigned)port};
    return true;
}

bool address_parse(const char *text, struct address *address, struct error *err)
{
    if (!*text || strstr(text, "://"))
        return error_usage(err, "give a directory or HOST:PORT, not '%s'", text);
    if (!strchr(text, '/') && (strchr(text, ':') || !text[strspn(text, "0123456789")]))
        return parse_tcp(text, address, err);
    *address = (struct address){.kind = text_ends(text, ".sock") ? ADDRESS_SOCKET : ADDRESS_DIRECTORY,
                                .name = xstrdup(text)};
    return true;
}
