#include "http/exchange.h"

#include "base/text.h"
#include "export/format.h"
#include "http/page.h"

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

bool exchange_negotiate(struct exchange *exchange)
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
    return !format || earliest ||
           exchange_fail(exchange, MHD_HTTP_BAD_REQUEST,
                         "'%s' is not a format; choose html, json, csv or text", format);
}

FILE *exchange_answer(struct exchange *exchange, unsigned status, enum media media)
{
    exchange->status = status;
    exchange->media_type = media_kinds[media].type;
    buffer_deinit(&exchange->body);
    return buffer_open(&exchange->body);
}

bool exchange_fail(struct exchange *exchange, unsigned status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    scoped_free char *raw = xvasprintf(format, args);
    va_end(args);
    if (exchange->media == MEDIA_JSON) {
        struct table about = {.report = exchange->report,
                              .pid = exchange->target ? exchange->target->snapshot.pid : 0};
        write_json_error(exchange_answer(exchange, status, MEDIA_JSON), &about, raw);
    } else if (exchange->media == MEDIA_HTML &&
               strstr(exchange_header(exchange, MHD_HTTP_HEADER_ACCEPT) ?: "", "html")) {
        page_begin(exchange, status, MHD_get_reason_phrase_for(status));
        page_print(exchange, "<p class=note>%t</p>\n", raw);
        page_end(exchange);
    } else {
        scoped_free char *text = text_printable(raw);
        fprintf(exchange_answer(exchange, status, MEDIA_TEXT), "%s\n", text);
    }
    return false;
}

bool exchange_error(struct exchange *exchange, const struct error *err)
{
    static const unsigned statuses[] = {[ERROR_FAILED] = MHD_HTTP_CONFLICT,
                                        [ERROR_USAGE] = MHD_HTTP_BAD_REQUEST,
                                        [ERROR_AGAIN] = MHD_HTTP_SERVICE_UNAVAILABLE};
    return exchange_fail(exchange, statuses[err->kind], "%s", err->message);
}

bool exchange_needs_method(struct exchange *exchange, bool post, const char *reason)
{
    if (exchange->post == post)
        return true;
    exchange->allow = post ? "POST" : "GET, HEAD";
    return exchange_fail(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "%s: use %s", reason, post ? "POST" : "GET");
}
