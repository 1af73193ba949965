#include "jvm/objects/edges.h"

#include "jvm/wire/frames.h"

void edges_deinit(edge_list *edges)
{
    vec_each (edge, edges)
        free(edge->frame);
    vec_deinit(edges);
}

static char *get_frame_text(struct packet *reply)
{
    SCOPED(notes_deinit) struct notes text = {0};
    struct frame frame = frame_get(reply, &text);
    return frame_describe(&frame);
}

static void ask_agent(struct mirror *mirror, const uint64_t *objects, size_t count, size_t limit,
                      edge_list *edges)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, limit, 4);
    packet_put(&request, count, 4);
    for (size_t i = 0; i < count; i++)
        packet_put(&request, objects[i], 8);
    struct packet *reply = jdwp_call(&mirror->jdwp, AGENT_REFERRERS, &request);
    for (size_t left = packet_get_count(reply, 17); left; left--) {
        struct edge edge = {.referent = packet_get(reply, 4)};
        edge.kind = packet_get(reply, 1);
        edge.referrer = packet_get(reply, 8);
        edge.index = packet_get(reply, 4);
        if ((reply->bad |= edge.referent >= count || edge.kind > EDGE_VM))
            return;
        edge.frame = edge.kind == EDGE_STACK ? get_frame_text(reply) : NULL;
        vec_push(edges, edge);
    }
}

static void ask_listener(struct mirror *mirror, uint64_t object, size_t referent, size_t limit,
                         edge_list *edges)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, object, 8);
    packet_put(&request, limit, 4);
    struct packet *reply = jdwp_call(&mirror->jdwp, JDWP_REFERRING_OBJECTS, &request);
    for (size_t left = packet_get_count(reply, 9); left && limit; left--, limit--) {
        struct java_value value = value_get(reply);
        vec_push(edges, (struct edge){.referent = referent,
                                      .kind = value.letter == '[' ? EDGE_ELEMENT : EDGE_FIELD,
                                      .referrer = value.bits,
                                      .index = EDGE_INDEX_UNKNOWN});
    }
}

void edges_find(struct mirror *mirror, const uint64_t *objects, size_t count, size_t limit, edge_list *edges)
{
    if (mirror->jdwp.is_agent && count)
        ask_agent(mirror, objects, count, limit, edges);
    for (size_t i = 0; !mirror->jdwp.is_agent && i < count && edges->count < limit; i++)
        ask_listener(mirror, objects[i], i, limit - edges->count, edges);
}
