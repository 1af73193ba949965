#include "mono/objects.h"

#include "base/clock.h"
#include "base/pause.h"
#include "base/progress.h"
#include "base/units.h"
#include "mono/counts.h"
#include "trace/allowance.h"

#define SLOW_HEAP_BYTES (256 * MIB)
#define WALK_MS_PER_GIB 4000 // rough, for small objects
#define SEARCH_MS 1000
#define SEARCH_BYTES (32 * MIB)

static bool refuse_late_attach(struct error *err)
{
    return error_set(err, "Mono reports allocations only if asked at its start") ||
           error_remedy(err, "use `meminspect run -- mono ...`");
}

static struct connection *counting_connection(struct target *target)
{
    struct connection *connection = connection_find(target);
    return connection && connection->head.counting ? connection : NULL;
}

static void poll_shared_state(struct target *target, struct heap_totals *totals, struct heap_history *history)
{
    struct connection *connection = connection_find(target);
    if (connection)
        counts_poll(connection, totals, history);
}

static unsigned counted(struct target *target)
{
    const struct connection *connection = counting_connection(target);
    return connection && (!connection->base || target_is_running(target)) ? HEAP_TYPES | HEAP_BACKTRACES : 0;
}

static bool prepare_history(struct target *target, struct notes *notes, struct error *err)
{
    const struct connection *connection = connection_open(target, err);
    if (connection && !connection->head.counting)
        notes_add(notes, "what each collection frees is known only under `meminspect run`");
    if (connection && connection->events_lost) {
        notes->incomplete = true;
        notes_add(notes, "some events came too fast to be kept; use a shorter --interval");
    }
    return connection;
}

struct answer {
    struct shared_answer head;
    struct shared_row *rows;
    struct shared_text text;
};

static void answer_deinit(struct answer *answer)
{
    free(answer->rows);
    free(answer->text.bytes);
}

// A collection cannot be cut short, so the forecast decides.
static bool check_cost(struct target *target, const struct connection *connection,
                       struct shared_request *request, struct error *err)
{
    if (request->question == ASK_FIELDS)
        return true;
    // Before its first collection Mono has told us no size.
    uint64_t bytes = connection->head.heap_bytes ?: (uint64_t)MAX(target->snapshot.rss_bytes, 0);
    double walk_ms = (double)bytes / GIB * WALK_MS_PER_GIB;
    bool searches = request->question == ASK_ROOTS;
    // The search ends with the walk that passes its time.
    double pause_ms = searches ? 2 * walk_ms : walk_ms;
    if (!pause_check("Mono", pause_ms, err) ||
        (searches &&
         !allowance_check_room(&target->process, MIN(SEARCH_BYTES, bytes), SEARCH_BYTES, "the search", err)))
        return false;
    request->search_ns = (uint64_t)(MIN(SEARCH_MS, (double)pause_limit_ms() - pause_ms) * NS_PER_MS);
    if (bytes > SLOW_HEAP_BYTES)
        progress_notice("Mono stops for a full collection of its %s heap, which can take seconds",
                        format_size((double)bytes).text);
    return true;
}

static bool ask(struct target *target, struct shared_request *request, struct answer *answer,
                struct notes *notes, struct error *err)
{
    const struct connection *connection = connection_open(target, err);
    if (!connection || !check_cost(target, connection, request, err) || !connection_ask(target, request, err))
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

static bool walk_types(struct target *target, const struct types_request *request, struct type_list *list,
                       struct error *err)
{
    SCOPED(answer_deinit) struct answer answer = {0};
    if (!ask(target, &(struct shared_request){.question = ASK_TYPES}, &answer, &list->notes, err))
        return false;
    for (const struct shared_row *row = answer.rows; row < answer.rows + answer.head.rows; row++)
        type_list_add_live(list, shared_text_at(&answer.text, row->type) ?: "?", (int64_t)row->count,
                           (int64_t)row->bytes);
    if (!request->collect)
        notes_add(&list->notes, "Mono shows its heap only in a collection, so this ran a full one");
    notes_add(&list->notes, "totals, ages and backtraces need `meminspect run`");
    return true;
}

static bool types(struct target *target, const struct types_request *request, struct type_list *list,
                  struct error *err)
{
    const struct connection *connection = counting_connection(target);
    if (!connection)
        return walk_types(target, request, list, err);
    SCOPED(answer_deinit) struct answer answer = {0};
    if (request->collect &&
        !ask(target, &(struct shared_request){.question = ASK_COLLECT}, &answer, &list->notes, err))
        return false;
    counts_types(connection, list);
    if (!request->collect)
        notes_add(&list->notes, "the live figures include objects that are not yet collected%s",
                  target_can(target, TARGET_ASKABLE) ? "; `types gc` collects first" : "");
    return true;
}

static bool backtraces(struct target *target, struct backtrace_list *list, struct error *err)
{
    const struct connection *connection = counting_connection(target);
    if (!connection)
        return refuse_late_attach(err) || error_wrap(err, "there are no backtraces: %s", err->cause);
    counts_backtraces(connection, list);
    return true;
}

static bool browse(struct target *target, enum shared_question question, const struct object_request *asked,
                   struct object_list *list, struct error *err)
{
    struct shared_request request = {.question = question, .id = asked->id, .limit = asked->limit};
    SCOPED(answer_deinit) struct answer answer = {0};
    snprintf(request.type, sizeof request.type, "%s", asked->type ?: "");
    if (!ask(target, &request, &answer, &list->notes, err))
        return false;
    for (const struct shared_row *row = answer.rows; row < answer.rows + answer.head.rows; row++)
        object_list_add(list, (struct object_row){.id = row->id,
                                                  .type = shared_text_at(&answer.text, row->type),
                                                  .field = shared_text_at(&answer.text, row->field),
                                                  .value = shared_text_at(&answer.text, row->value),
                                                  .size_bytes = row->bytes ? (int64_t)row->bytes : UNKNOWN});
    list->type = notes_keep(&list->notes, shared_text_at(&answer.text, answer.head.type));
    list->total = answer.head.total;
    return true;
}

static bool instances(struct target *target, const struct object_request *asked, struct object_list *list,
                      struct error *err)
{
    return browse(target, ASK_INSTANCES, asked, list, err);
}

static bool fields(struct target *target, const struct object_request *asked, struct object_list *list,
                   struct error *err)
{
    return browse(target, ASK_FIELDS, asked, list, err);
}

static bool referrers(struct target *target, const struct object_request *asked, struct object_list *list,
                      struct error *err)
{
    return browse(target, ASK_REFERRERS, asked, list, err);
}

static bool roots(struct target *target, const struct object_request *asked, struct object_list *list,
                  struct error *err)
{
    return browse(target, ASK_ROOTS, asked, list, err);
}

// Every allocation is counted whatever the sampling: Mono reports each one anyway.
static bool control(struct target *target, enum heap_control what, uint64_t value, struct error *err)
{
    struct connection *connection = connection_find(target);
    if (what == HEAP_RESET && connection)
        connection->start = connection->head;
    if (!connection || !connection->head.counting)
        return what == HEAP_RESET || refuse_late_attach(err);
    if (what == HEAP_SET_SAMPLING)
        return !value || error_set(err, "Mono's objects are always counted exactly");
    return what == HEAP_RESET
               ? connection_set(connection, offsetof(struct shared_header, epoch), connection->head.epoch + 1,
                                err)
               : connection_set(connection, offsetof(struct shared_header, depth), (uint32_t)value, err);
}

const struct object_source mono_objects = {
    .name = "Mono",
    .poll = poll_shared_state,
    .counted = counted,
    .prepare_history = prepare_history,
    .types = types,
    .backtraces = backtraces,
    .instances = instances,
    .fields = fields,
    .referrers = referrers,
    .roots = roots,
    .control = control,
};
