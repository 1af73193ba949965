// A gzipped profile.proto, as Go's heap profiles are. It holds every name, so pprof needs no binary.
#include "base/clock.h"
#include "base/text.h"
#include "export/numbering.h"
#include "export/profile.h"
#include "export/protobuf.h"

#include <string.h>
#include <zlib.h>

// The fields of profile.proto.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME_NS = 9,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_TYPE = 14,
    ID = 1, // of a mapping, a location or a function
    TYPE_NAME = 1,
    TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    LABEL_KEY = 1,
    LABEL_TEXT = 2,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINE_FRAMES = 10,
    LOCATION_MAPPING = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 2,
    FUNCTION_FILE = 4,
};

#define GZIP_WINDOW (16 + MAX_WBITS)

static const struct {
    const char *name, *unit;
} sample_types[MEASURES] = {
    [MEASURE_ALLOCS] = {"alloc_objects", "count"},      [MEASURE_TOTAL_BYTES] = {"alloc_space", "bytes"},
    [MEASURE_LIVE_BLOCKS] = {"inuse_objects", "count"}, [MEASURE_LIVE_BYTES] = {"inuse_space", "bytes"},
    [MEASURE_AT_PEAK_BYTES] = {"peak_space", "bytes"},
};

// Fields may come in any order, so each thing is written when it is first met.
#define CHUNK_BYTES (16 * KIB)

struct encoder {
    protobuf out; // what is not compressed yet
    z_stream stream;
    enum measure first_measure, measures; // each sample has those from the first up to this many
    struct numbering strings, mappings, functions, locations;
    struct map seen; // the key of some frames, to their location's id
};

static uint64_t string_index(struct encoder *encoder, const char *raw)
{
    scoped_free char *text = text_printable(raw ?: "");
    bool is_new = false;
    uint64_t index = numbering_get(&encoder->strings, text, &is_new);
    if (is_new)
        protobuf_bytes(&encoder->out, PROFILE_STRING, text, strlen(text));
    return index;
}

// Addresses are those that the module was linked at, which a mapping that spans everything tells pprof.
static uint64_t mapping_id(struct encoder *encoder, const struct frame *frame)
{
    if (!frame->module)
        return 0;
    scoped_free char *key = xasprintf("%s\n%s", frame->build_id ?: "", frame->module);
    bool is_new = false;
    uint64_t id = 1 + numbering_get(&encoder->mappings, key, &is_new);
    if (!is_new)
        return id;
    protobuf mapping = {0};
    protobuf_number(&mapping, ID, id);
    protobuf_number(&mapping, MAPPING_LIMIT, UINT64_MAX);
    protobuf_number(&mapping, MAPPING_FILE, string_index(encoder, frame->module));
    protobuf_number(&mapping, MAPPING_BUILD_ID, string_index(encoder, frame->build_id));
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
        protobuf_number(&mapping, field, true);
    protobuf_nest(&encoder->out, PROFILE_MAPPING, &mapping);
    return id;
}

static uint64_t function_id(struct encoder *encoder, const struct frame *frame)
{
    scoped_free char *name = frame_name(frame);
    scoped_free char *key = xasprintf("%s\n%s", name, frame->file ?: "");
    bool is_new = false;
    uint64_t id = 1 + numbering_get(&encoder->functions, key, &is_new);
    if (!is_new)
        return id;
    protobuf function = {0};
    protobuf_number(&function, ID, id);
    protobuf_number(&function, FUNCTION_NAME, string_index(encoder, name));
    protobuf_number(&function, FUNCTION_FILE, string_index(encoder, frame->file));
    protobuf_nest(&encoder->out, PROFILE_FUNCTION, &function);
    return id;
}

// One return address: the frames from `first` were inlined into `last`.
static uint64_t encode_location(struct encoder *encoder, const struct frame *first, const struct frame *last)
{
    scoped_vec protobuf location = {0};
    protobuf_number(&location, LOCATION_MAPPING, mapping_id(encoder, last));
    protobuf_number(&location, LOCATION_ADDRESS, last->module ? last->offset : last->address);
    for (const struct frame *frame = first; frame <= last; frame++) {
        protobuf line = {0};
        protobuf_number(&line, LINE_FUNCTION, function_id(encoder, frame));
        protobuf_number(&line, LINE_NUMBER, frame->line);
        protobuf_nest(&location, LOCATION_LINE, &line);
    }
    // With no zero field in it, the message holds no zero byte, and serves as its own key.
    scoped_free char *key = xasprintf("%.*s", (int)location.count, (const char *)location.items);
    bool is_new = false;
    uint64_t id = 1 + numbering_get(&encoder->locations, key, &is_new);
    protobuf_number(&location, ID, id);
    if (is_new)
        protobuf_nest(&encoder->out, PROFILE_LOCATION, &location);
    return id;
}

static uint64_t location_id(struct encoder *encoder, const struct frame *first, const struct frame *last)
{
    uint64_t key = 0;
    for (const struct frame *frame = first; frame <= last; frame++)
        key = frame_key(key, frame);
    if (!map_get(&encoder->seen, key))
        map_put(&encoder->seen, key, (void *)encode_location(encoder, first, last));
    return (uintptr_t)map_get(&encoder->seen, key);
}

static void add_locations(struct encoder *encoder, protobuf *sample, struct stack *stack)
{
    static const struct frame unknown = {.function = "(unknown)"};
    protobuf ids = {0};
    stack_borrow(stack);
    const frame_list *frames = stack_frames(stack);
    // pprof blames the innermost frame, which must not be the wrapper or interpreter that every stack ends
    // in.
    size_t first = frames->count ? (size_t)(stack_unwrapped(stack) - frames->items) : 0;
    for (size_t last = first; last < frames->count; last++) {
        if (frames->items[last].inlined && last + 1 < frames->count)
            continue;
        protobuf_varint(&ids, location_id(encoder, &frames->items[first], &frames->items[last]));
        first = last + 1;
    }
    if (!frames->count)
        protobuf_varint(&ids, location_id(encoder, &unknown, &unknown));
    protobuf_nest(sample, SAMPLE_LOCATIONS, &ids);
}

static void add_sample(struct encoder *encoder, const struct site_stats *site,
                       const struct snapshot *labelled)
{
    protobuf sample = {0}, values = {0}, label = {0};
    add_locations(encoder, &sample, site->stack);
    for (enum measure measure = encoder->first_measure; measure < encoder->measures; measure++)
        protobuf_varint(&values, (uint64_t)site_measure(site, measure));
    protobuf_nest(&sample, SAMPLE_VALUES, &values);
    if (labelled) {
        scoped_free char *pid = xasprintf("%d", labelled->pid);
        protobuf_number(&label, LABEL_KEY, string_index(encoder, "pid"));
        protobuf_number(&label, LABEL_TEXT, string_index(encoder, pid));
        protobuf_nest(&sample, SAMPLE_LABEL, &label);
    }
    protobuf_nest(&encoder->out, PROFILE_SAMPLE, &sample);
}

static void add_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    protobuf type = {0};
    protobuf_number(&type, TYPE_NAME, string_index(encoder, name));
    protobuf_number(&type, TYPE_UNIT, string_index(encoder, unit));
    protobuf_nest(&encoder->out, field, &type);
}

static void add_heading(struct encoder *encoder, const struct profile *profile)
{
    int64_t time_ms = 0, period = 1;
    vec_each (snapshot, &profile->snapshots) {
        time_ms = MAX(time_ms, (*snapshot)->time_ms);
        period = MAX(period, (*snapshot)->stats.sampling.bytes);
    }
    string_index(encoder, ""); // the format wants this one first
    for (enum measure measure = encoder->first_measure; measure < encoder->measures; measure++)
        add_type(encoder, PROFILE_SAMPLE_TYPE, sample_types[measure].name, sample_types[measure].unit);
    add_type(encoder, PROFILE_PERIOD_TYPE, "space", "bytes");
    protobuf_number(&encoder->out, PROFILE_PERIOD, (uint64_t)period);
    protobuf_number(&encoder->out, PROFILE_TIME_NS, (uint64_t)time_ms * NS_PER_MS);
    protobuf_number(&encoder->out, PROFILE_DEFAULT_TYPE,
                    string_index(encoder, sample_types[profile->measure].name));
    protobuf_number(&encoder->out, PROFILE_COMMENT, string_index(encoder, profile_caveat(profile)));
}

static void write_gzip(FILE *out, struct encoder *encoder, int flush)
{
    z_stream *stream = &encoder->stream;
    stream->next_in = encoder->out.items;
    stream->avail_in = (uInt)encoder->out.count;
    do {
        uint8_t chunk[CHUNK_BYTES];
        stream->next_out = chunk;
        stream->avail_out = sizeof chunk;
        deflate(stream, flush);
        fwrite(chunk, 1, sizeof chunk - stream->avail_out, out);
    } while (!stream->avail_out);
    encoder->out.count = 0;
}

void write_pprof(FILE *out, const struct profile *profile)
{
    // Some readers know a heap profile by its four types, so the peak is there only if it is asked for.
    struct encoder encoder = {.first_measure = profile->of_holders ? MEASURE_LIVE_BLOCKS : 0,
                              .measures = MAX(profile->measure, MEASURE_LIVE_BYTES) + 1};
    if (deflateInit2(&encoder.stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY))
        abort(); // out of memory
    add_heading(&encoder, profile);
    vec_each (sample, &profile->samples) {
        add_sample(&encoder, sample->site, sample_label(profile, sample));
        if (encoder.out.count >= CHUNK_BYTES)
            write_gzip(out, &encoder, Z_NO_FLUSH);
    }
    write_gzip(out, &encoder, Z_FINISH);
    deflateEnd(&encoder.stream);
    vec_deinit(&encoder.out);
    map_deinit(&encoder.seen);
    numbering_deinit(&encoder.strings);
    numbering_deinit(&encoder.mappings);
    numbering_deinit(&encoder.functions);
    numbering_deinit(&encoder.locations);
}
