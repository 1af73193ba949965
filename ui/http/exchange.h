// One request that has been let in, and its answer.
#pragma once

#include "base/buffer.h"
#include "inspect/inspection.h"

#include <microhttpd.h>

enum media {
    MEDIA_TEXT,
    MEDIA_HTML,
    MEDIA_JSON,
    MEDIA_CSV,
};

struct exchange {
    struct inspection *inspection;
    struct MHD_Connection *connection;
    const char *path;
    bool post;
    const char *form_words; // the field `q` of a posted form, or NULL
    const char *link_token; // the token that came in the URL, for our links to carry on; or NULL
    enum media media;       // what the client asked for
    struct target *target;  // the process that the path names, or NULL
    const char *report;     // the command that it names, or NULL

    unsigned status;
    const char *media_type;
    const char *allow;          // the methods, with status 405
    bool scripted;              // the page may run its own script
    bool estimated, incomplete; // said in a header, as CSV has no place for it
    struct buffer body;
};

// Each gives NULL if there is none. An empty parameter, as a form sends, is none.
const char *exchange_parameter(const struct exchange *exchange, const char *name);
const char *exchange_header(const struct exchange *exchange, const char *name);

// Sets `media` from the parameter `format`, else the header Accept. False after answering.
bool exchange_negotiate(struct exchange *exchange);
// Starts the answer, or starts it over, and gives the stream for its body.
FILE *exchange_answer(struct exchange *exchange, unsigned status, enum media media);
// Answers with one line, as JSON or a page if the client wants that. Returns false.
bool exchange_fail(struct exchange *exchange, unsigned status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// The same, with the status that suits the error.
bool exchange_error(struct exchange *exchange, const struct error *err);
// False after answering 405.
bool exchange_needs_method(struct exchange *exchange, bool post, const char *reason);
