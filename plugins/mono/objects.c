#include "mono/objects.h"

#include "mono/answer.h"
#include "mono/counts.h"
#include "mono/graph/source.h"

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

static bool walk_types(struct target *target, const struct types_request *request, struct type_list *list,
                       struct error *err)
{
    SCOPED(answer_deinit) struct answer answer = {0};
    if (!answer_ask(&answer, target, &(struct shared_request){.question = ASK_TYPES}, NULL, &list->notes,
                    err))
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
    if (request->collect && !answer_ask(&answer, target, &(struct shared_request){.question = ASK_COLLECT},
                                        NULL, &list->notes, err))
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
    struct shared_request request = {
        .question = question, .id = asked->id, .limit = asked->limit, .largest = asked->largest};
    SCOPED(answer_deinit) struct answer answer = {0};
    snprintf(request.type, sizeof request.type, "%s", asked->type ?: "");
    if (!answer_ask(&answer, target, &request, NULL, &list->notes, err))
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

// Every allocation is counted whatever the sampling: Mono reports each one anyway.
static bool control(struct target *target, enum heap_control what, uint64_t value, struct error *err)
{
    struct connection *connection = connection_find(target);
    if (what == HEAP_RESET && connection)
        connection->start = connection->head;
    if (!connection || !connection->head.counting)
        return what == HEAP_RESET || refuse_late_attach(err);
    if (what == HEAP_SET_SAMPLING || what == HEAP_DEFAULT_SAMPLING)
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
    .read_graph = mono_read_graph,
    .control = control,
};
