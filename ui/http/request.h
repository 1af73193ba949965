// A request as it arrives: its headers, which decide whether it is admitted; its body; and then its answer.
// Each step gives what libmicrohttpd wants of its handler.
#pragma once

#include "http/exchange.h"

struct incoming *incoming_create(struct inspection *inspection, struct MHD_Connection *connection,
                                 const char *path, const char *method);
// `incoming` may be NULL.
void incoming_destroy(struct incoming *incoming);

// Sends a refusal if one is due. With a NULL `token`, the client needs none.
enum MHD_Result incoming_admit(struct incoming *incoming, const char *token);
enum MHD_Result incoming_take_body(struct incoming *incoming, const char *bytes, size_t *size);
enum MHD_Result incoming_answer(struct incoming *incoming);
