// A flame graph in one HTML file: flamegraph.html, with the stacks as JSON in place of its marker.
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "export/numbering.h"
#include "export/profile.h"
#include "symbols/outline.h"

#include <jansson.h>
#include <string.h>

#define MARKER "@PROFILE@"

EMBED_FILE(flamegraph_page, "src/export/flamegraph.html");

struct graph {
    enum measure measures; // how many each stack has
    struct numbering numbering;
    struct map seen; // a frame's key, to the number of its box in some stack
    json_t *boxes;   // each [name, file or module]
    json_t *stacks;  // each [[a value for each measure], [its boxes, outermost first]]
};

static json_t *box_json(struct graph *graph, const char *name, const char *raw_place)
{
    scoped_free char *place = text_printable(raw_place ?: "");
    scoped_free char *key = xasprintf("%s\n%s", name, place);
    bool is_new = false;
    uint64_t number = numbering_get(&graph->numbering, key, &is_new);
    if (is_new)
        json_array_append_new(graph->boxes, json_pack("[ss]", name, place));
    return json_integer((json_int_t)number);
}

static void add_frame(struct graph *graph, json_t *path, const struct frame *frame)
{
    uint64_t key = frame_key(0, frame);
    json_t *box = json_incref(map_get(&graph->seen, key));
    if (!box) {
        scoped_free char *name = frame_name(frame);
        map_put(&graph->seen, key, box = box_json(graph, name, frame->file ?: frame->module));
    }
    json_array_append_new(path, box);
}

static void add_stack(struct graph *graph, const struct profile *profile, const struct profile_sample *sample)
{
    const struct site_stats *site = sample->site;
    const struct snapshot *labelled = sample_label(profile, sample);
    stack_borrow(site->stack);
    scoped_vec frame_path frames = {0};
    stack_outline(site->stack,
                  (struct outline_terms){.depth = profile->of_holders ? 0 : sample->snapshot->depth,
                                         .with_native = profile->with_native},
                  &frames);
    json_t *values = json_array(), *path = json_array();
    for (enum measure measure = 0; measure < graph->measures; measure++)
        json_array_append_new(values, json_integer(site_measure(site, measure)));
    if (labelled) {
        scoped_free char *name = xasprintf("pid %d", labelled->pid);
        json_array_append_new(path, box_json(graph, name, labelled->command));
    }
    for (size_t i = frames.count; i-- > 0;)
        add_frame(graph, path, frames.items[i]);
    if (!frames.count)
        json_array_append_new(path, box_json(graph, "(unknown)", NULL));
    json_array_append_new(graph->stacks, json_pack("[oo]", values, path));
}

// With no '<' in it, no name can end the script element that holds the JSON.
static int write_inside_script(const char *json, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++)
        json[i] == '<' ? fputs("\\u003c", out) : fputc(json[i], out);
    return 0;
}

void write_flamegraph(FILE *out, const struct profile *profile)
{
    struct graph graph = {.measures = profile->lacks_peaks ? MEASURE_AT_PEAK_BYTES : MEASURES,
                          .boxes = json_array(),
                          .stacks = json_array()};
    vec_each (sample, &profile->samples)
        add_stack(&graph, profile, sample);
    numbering_deinit(&graph.numbering);
    map_deinit(&graph.seen);
    const struct snapshot *first = profile->snapshots.items[0];
    scoped_free char *command = text_printable(first->command ?: "");
    json_t *data =
        json_pack("{sb si ss ss ss? si so so}", "holders", profile->of_holders, "pid", first->pid, "command",
                  command, "time", format_time(first->time_ms).text, "caveat", profile_caveat(profile),
                  "measure", profile->measure, "boxes", graph.boxes, "stacks", graph.stacks);
    const char *marker = strstr(flamegraph_page, MARKER);
    fwrite(flamegraph_page, 1, (size_t)(marker - flamegraph_page), out);
    json_dump_callback(data, write_inside_script, out, JSON_COMPACT | JSON_ENSURE_ASCII);
    fputs(marker + strlen(MARKER), out);
    json_decref(data);
}
