// One request that has passed the access checks, and its answer.
#pragma once

#include "base/buffer.h"
#include "report/command.h"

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

// Sets `media` from the parameter `format`, else the header Accept.
bool exchange_negotiate(struct exchange *exchange, struct error *err);
// NULL if that process is not inspected.
struct target *exchange_find_target(const struct exchange *exchange, pid_t pid);
// Starts the answer, or starts it over, and gives the stream for its body.
FILE *exchange_answer(struct exchange *exchange, unsigned status, enum media media);

// Whether the command changes or stops a target, which GET never does.
static inline bool command_needs_post(const struct command *command)
{
    return command->flags & (CONTROLS | PAUSES);
}
