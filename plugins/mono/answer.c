#include "mono/answer.h"

#include "base/pause.h"
#include "base/progress.h"
#include "base/units.h"
#include "trace/allowance.h"

#define SLOW_HEAP_BYTES (256 * MIB)
#define WALK_MS_PER_GIB 4000  // rough, for small objects
#define GRAPH_BYTES (3 * MIB) // the ring, the table of classes and their names
#define GRAPH_ADDRESS_BYTES (8 * MIB)

void answer_deinit(struct answer *answer)
{
    free(answer->rows);
    free(answer->text.bytes);
}

// A collection cannot be cut short, so the forecast decides.
static bool check_cost(struct target *target, const struct connection *connection,
                       const struct shared_request *request, struct error *err)
{
    if (request->question == ASK_FIELDS || request->question > ASK_GRAPH)
        return true;
    // Before its first collection Mono has told us no size.
    uint64_t bytes = connection->head.heap_bytes ?: (uint64_t)MAX(target->snapshot.rss_bytes, 0);
    if (!pause_check("Mono", (double)bytes / GIB * WALK_MS_PER_GIB, err) ||
        (request->question == ASK_GRAPH &&
         !allowance_check_room(&target->process, GRAPH_BYTES, GRAPH_ADDRESS_BYTES, "the walk", err)))
        return false;
    if (bytes > SLOW_HEAP_BYTES)
        progress_notice("Mono stops for a full collection of its %s heap, which can take seconds",
                        format_size((double)bytes).text);
    return true;
}

bool answer_ask(struct answer *answer, struct target *target, struct shared_request *request,
                const struct stream_reader *reader, struct notes *notes, struct error *err)
{
    const struct connection *connection = connection_open(target, err);
    if (!connection || !check_cost(target, connection, request, err) ||
        !connection_ask(target, request, reader, err))
        return false;
    answer->head = connection->head.answer;
    answer->rows = connection_read_array(connection, offsetof(struct shared_state, rows),
                                         sizeof *answer->rows, &answer->head.rows, SHARED_ROWS);
    answer->text =
        connection_read_text(connection, offsetof(struct shared_state, answer_text), answer->head.text_used);
    if (!target_is_running(target))
        return process_lost(&target->process, err);
    if (answer->head.cut_short) {
        notes->incomplete = true;
        notes_add(notes, "this is incomplete: Mono has more classes than there is room to report");
    }
    const char *failure = shared_text_at(&answer->text, answer->head.failure);
    return !failure || error_set(err, "%s", failure);
}
