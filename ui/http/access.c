#include "http/access.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define TOKEN_BYTES_MIN 16
#define TOKEN_BYTES_MAX 256
#define TOKEN_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/="
#define SPACE " \t\r\n"

char *token_generate(struct error *err)
{
    uint64_t bits[2];
    if (getentropy(bits, sizeof bits) == 0)
        return xasprintf("%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    error_errno(err, "cannot make a token");
    error_remedy(err, "give one with --token-file");
    return NULL;
}

char *token_parse(const char *text, size_t size, struct error *err)
{
    const char *start = text_after_bom(text);
    start += strspn(start, SPACE);
    size_t length = strspn(start, TOKEN_LETTERS);
    const char *end = start + length + strspn(start + length, SPACE);
    if (end == text + size && length >= TOKEN_BYTES_MIN && length <= TOKEN_BYTES_MAX)
        return xasprintf("%.*s", (int)length, start);
    error_usage(err, "a token is one word of %d to %d letters, digits or -._~+/=", TOKEN_BYTES_MIN,
                TOKEN_BYTES_MAX);
    error_remedy(err, "`openssl rand -hex 16` makes one");
    return NULL;
}

char *token_read(const char *path, struct error *err)
{
    size_t size = 0;
    scoped_free char *text = file_read_at(AT_FDCWD, path, 4 * KIB, &size);
    if (text)
        return token_parse(text, size, err);
    error_errno(err, "cannot read a token from %s", path);
    return NULL;
}

bool token_matches(const char *token, const char *offered)
{
    if (!offered || strlen(offered) != strlen(token))
        return false;
    volatile unsigned difference = 0;
    for (size_t i = 0; token[i]; i++)
        difference |= (unsigned char)(token[i] ^ offered[i]);
    return !difference;
}

bool is_cross_origin(const char *origin, const char *fetch_site, const char *host)
{
    if (fetch_site && strcmp(fetch_site, "same-origin") != 0 && strcmp(fetch_site, "none") != 0)
        return true;
    if (!origin)
        return false;
    // https is that of a proxy in front of us.
    bool web = text_starts(origin, "http://") || text_starts(origin, "https://");
    return !web || !host || strcasecmp(strstr(origin, "//") + 2, host) != 0;
}
