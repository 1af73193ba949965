#include "http/request.h"

#include "base/units.h"
#include "http/access.h"
#include "http/reply.h"
#include "http/router.h"
#include "report/words.h"

#include <string.h>

#define BODY_BYTES_MAX (4 * KIB)
#define BEARER "Bearer "
#define POLICY "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"

struct incoming {
    struct exchange exchange;
    const char *method;
    struct MHD_PostProcessor *form;
    size_t body_bytes;
    char words[BODY_BYTES_MAX + 1];
};

struct incoming *incoming_create(struct inspection *inspection, struct MHD_Connection *connection,
                                 const char *path, const char *method)
{
    struct incoming *incoming = xcalloc(1, sizeof *incoming);
    incoming->method = method;
    incoming->exchange = (struct exchange){.inspection = inspection,
                                           .connection = connection,
                                           .path = path,
                                           .post = strcmp(method, MHD_HTTP_METHOD_POST) == 0};
    return incoming;
}

static void finish_form(struct incoming *incoming)
{
    if (incoming->form)
        MHD_destroy_post_processor(TAKE(incoming->form));
}

void incoming_destroy(struct incoming *incoming)
{
    if (!incoming)
        return;
    finish_form(incoming);
    buffer_deinit(&incoming->exchange.body);
    free(incoming);
}

// The request owns the body until it is destroyed.
static enum MHD_Result send_answer(struct exchange *exchange)
{
    fflush(exchange->body.file);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(exchange->body.size, exchange->body.bytes, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    const char *const headers[][2] = {
        {"Content-Type", exchange->media_type},
        {"Content-Security-Policy", exchange->scripted ? POLICY "; script-src 'unsafe-inline'" : POLICY},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "same-origin"},
        {"Cache-Control", "no-store"},
        {"Allow", exchange->allow},
        {"X-Meminspect-Estimated", exchange->estimated ? "true" : NULL},
        {"X-Meminspect-Incomplete", exchange->incomplete ? "true" : NULL},
        {"WWW-Authenticate", exchange->status == MHD_HTTP_UNAUTHORIZED ? "Bearer" : NULL},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i][1])
            MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

// No cookie: a browser would send it to every port of the host, and with any page's requests.
static bool check_token(struct exchange *exchange, const char *token)
{
    const char *header = exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION) ?: "";
    if (token_matches(token, exchange_parameter(exchange, "token")))
        exchange->link_token = token;
    return exchange->link_token ||
           (strncasecmp(header, BEARER, strlen(BEARER)) == 0 &&
            token_matches(token, header + strlen(BEARER))) ||
           reply_fail(
               exchange, MHD_HTTP_UNAUTHORIZED,
               "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or add ?token=TOKEN");
}

static bool check_request(struct exchange *exchange, const char *method)
{
    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (!exchange->post && !word_in(method, "GET HEAD")) {
        exchange->allow = "GET, HEAD, POST";
        return reply_fail(exchange, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET or POST");
    }
    if (exchange->post &&
        is_cross_origin(exchange_header(exchange, "Origin"), exchange_header(exchange, "Sec-Fetch-Site"),
                        exchange_header(exchange, "Host")))
        return reply_fail(exchange, MHD_HTTP_FORBIDDEN, "a page of another origin may not POST here");
    if (length && !parse_number(length, BODY_BYTES_MAX, &(uint64_t){0}))
        return reply_fail(exchange, MHD_HTTP_CONTENT_TOO_LARGE, "a request's body can have %lu bytes",
                          BODY_BYTES_MAX);
    return true;
}

static enum MHD_Result take_field(void *context, enum MHD_ValueKind kind, const char *key, const char *file,
                                  const char *type, const char *encoding, const char *bytes, uint64_t offset,
                                  size_t size)
{
    (void)kind, (void)file, (void)type, (void)encoding;
    struct incoming *incoming = context;
    if (key && strcmp(key, "q") == 0 && size && offset + size < sizeof incoming->words) {
        *(char *)mempcpy(incoming->words + offset, bytes, size) = '\0';
        incoming->exchange.form_words = incoming->words;
    }
    return MHD_YES;
}

enum MHD_Result incoming_admit(struct incoming *incoming, const char *token)
{
    struct exchange *exchange = &incoming->exchange;
    if ((token && !check_token(exchange, token)) || !check_request(exchange, incoming->method))
        return send_answer(exchange);
    if (exchange->post) // NULL unless the body is a form
        incoming->form = MHD_create_post_processor(exchange->connection, KIB, take_field, incoming);
    return MHD_YES;
}

enum MHD_Result incoming_take_body(struct incoming *incoming, const char *bytes, size_t *size)
{
    // A chunked body declares no length, and in the middle of one the library can only hang up.
    if ((incoming->body_bytes += *size) > BODY_BYTES_MAX)
        return MHD_NO;
    if (incoming->form)
        MHD_post_process(incoming->form, bytes, *size);
    *size = 0;
    return MHD_YES;
}

enum MHD_Result incoming_answer(struct incoming *incoming)
{
    finish_form(incoming);
    router_answer(&incoming->exchange);
    return send_answer(&incoming->exchange);
}
