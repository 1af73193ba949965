#include "http/reply.h"

#include "base/text.h"
#include "export/format.h"
#include "http/page.h"

#include <string.h>

static void write_filter(struct exchange *exchange)
{
    static const char *const kept[] = {"q", "sort", "limit", "token"};
    page_print(exchange, "<p><form>");
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (exchange_parameter(exchange, kept[i]))
            page_print(exchange, "<input type=hidden name=%t value=\"%t\">", kept[i],
                       exchange_parameter(exchange, kept[i]));
    page_print(exchange, "<input type=search name=matching placeholder=matching value=\"%t\">",
               exchange_parameter(exchange, "matching"));
    page_print(exchange, "<button>filter</button></form></p>\n");
}

static void send_page(struct exchange *exchange, const struct table *table, const struct command *sortable)
{
    page_begin(exchange, MHD_HTTP_OK, table->report);
    if (sortable)
        write_filter(exchange);
    page_table(exchange, table, sortable);
    if (strcmp(table->report, "site") == 0 && table_rows(table) && table_column(table, "id") >= 0)
        page_print(exchange, "<p><a href=\"/%d/at/%d%?\">each live block</a></p>\n", table->pid,
                   (int)table_row(table, 0)[table_column(table, "id")].number);
    page_end(exchange);
}

void reply_table(struct exchange *exchange, const struct table *table, const struct command *sortable)
{
    if (exchange->media == MEDIA_HTML) {
        send_page(exchange, table, sortable);
        return;
    }
    FILE *out = exchange_answer(exchange, MHD_HTTP_OK, exchange->media);
    exchange->estimated = table->estimated;
    exchange->incomplete = table->incomplete;
    (exchange->media == MEDIA_JSON  ? write_json
     : exchange->media == MEDIA_CSV ? write_csv
                                    : write_text)(out, table);
    for (size_t i = 0; exchange->media == MEDIA_TEXT && i < table->notes.count; i++) {
        scoped_free char *note = text_printable(table->notes.items[i]);
        fprintf(out, "note: %s\n", note);
    }
}

bool reply_fail(struct exchange *exchange, unsigned status, const char *format, ...)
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

bool reply_error(struct exchange *exchange, const struct error *err)
{
    unsigned status = err->kind == ERROR_USAGE                              ? MHD_HTTP_BAD_REQUEST
                      : err->kind == ERROR_AGAIN || err->kind == ERROR_BUSY ? MHD_HTTP_SERVICE_UNAVAILABLE
                                                                            : MHD_HTTP_CONFLICT;
    return reply_fail(exchange, status, "%s", error_text(err).text);
}

bool reply_needs_method(struct exchange *exchange, bool post, const char *reason)
{
    if (exchange->post == post)
        return true;
    exchange->allow = post ? "POST" : "GET, HEAD";
    return reply_fail(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "%s: use %s", reason, post ? "POST" : "GET");
}
