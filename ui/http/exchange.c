#include "http/exchange.h"

#include <string.h>

static const struct {
    const char *name, *accepted, *type;
} media_kinds[] = {
    [MEDIA_TEXT] = {"text", "text/plain", "text/plain; charset=utf-8"},
    [MEDIA_HTML] = {"html", "text/html", "text/html; charset=utf-8"},
    [MEDIA_JSON] = {"json", "application/json", "application/json"},
    [MEDIA_CSV] = {"csv", "text/csv", "text/csv; charset=utf-8"},
};

const char *exchange_parameter(const struct exchange *exchange, const char *name)
{
    const char *value = MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
    return value && *value ? value : NULL;
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

bool exchange_negotiate(struct exchange *exchange, struct error *err)
{
    const char *format = exchange_parameter(exchange, "format");
    const char *accept = exchange_header(exchange, MHD_HTTP_HEADER_ACCEPT) ?: "", *earliest = NULL;
    exchange->media = exchange->post ? MEDIA_TEXT : MEDIA_HTML;
    for (enum media media = 0; media < COUNT_OF(media_kinds); media++) {
        const char *found = strcasestr(accept, media_kinds[media].accepted);
        if (format ? strcasecmp(format, media_kinds[media].name) == 0
                   : found && (!earliest || found < earliest)) {
            exchange->media = media;
            earliest = format ?: found;
        }
    }
    return !format || earliest || error_usage(err, "'%s' is not a format", format) ||
           error_remedy(err, "choose html, json, csv or text");
}

FILE *exchange_answer(struct exchange *exchange, unsigned status, enum media media)
{
    exchange->status = status;
    exchange->media_type = media_kinds[media].type;
    buffer_deinit(&exchange->body);
    return buffer_open(&exchange->body);
}

// After an exec one pid has several targets, and the last is the program that it runs now.
struct target *exchange_find_target(const struct exchange *exchange, pid_t pid)
{
    const struct inspection *inspection = exchange->inspection;
    for (size_t i = inspection->targets.count; i-- > 0;)
        if (inspection->targets.items[i]->snapshot.pid == pid)
            return inspection->targets.items[i];
    return NULL;
}
