// The shared region. The input is what a target scribbles on a sound one: 11 bytes for each change.
#include "fuzz.h"

#include "agent/stacks/reader.h"
#include "base/clock.h"
#include "trace/counters/counter_reader.h"
#include "trace/counters/epochs.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define SITES 8
#define NODES 2
#define SHADOWS 2

// The least that has every part.
struct model {
    struct region head;
    uint32_t chains[1];
    struct region_module modules[3];
    struct mapped_range ranges[2];
    struct site sites[SITES];
    uint32_t longest[SITES];
    struct site_peak peaks[SITES];
    uint64_t frames[2 * REGION_DEPTH_MAX];
    struct node nodes[NODES];
    struct block blocks[NODES * NODE_SLOTS];
    uint64_t shadows[SHADOWS][SHADOW_PLACES];
    struct thread_buffer thread_buffer;
};

static const struct region_layout layout = {
    .size = sizeof(struct model),
    .chains = offsetof(struct model, chains),
    .modules = offsetof(struct model, modules),
    .ranges = offsetof(struct model, ranges),
    .sites = offsetof(struct model, sites),
    .longest = offsetof(struct model, longest),
    .peaks = offsetof(struct model, peaks),
    .frames = offsetof(struct model, frames),
    .nodes = offsetof(struct model, nodes),
    .blocks = offsetof(struct model, blocks),
    .shadows = offsetof(struct model, shadows),
    .thread_buffers = offsetof(struct model, thread_buffer),
    .site_count = SITES,
    .frame_count = 2 * REGION_DEPTH_MAX,
    .node_count = NODES,
    .shadow_count = SHADOWS,
    .thread_buffer_count = 1,
    .module_count = 3,
    .range_count = 2,
    .root_count = NODES,
    .chain_count = 1,
};

#define AREA(member, bytes)                   \
    {                                         \
        offsetof(struct model, member), bytes \
    }

// The parts that the inspector reads.
static const struct area {
    size_t offset, size;
} areas[] = {
    AREA(head.control, 3 * sizeof(struct region_control)),
    AREA(modules[1], 2 * sizeof(struct region_module)),
    AREA(ranges, 2 * sizeof(struct mapped_range)),
    AREA(head.epochs, 4 * sizeof(struct epoch)),
    AREA(sites, SITES *SITE_BYTES),
    AREA(frames, 16 * sizeof(uint64_t)),
    AREA(nodes, sizeof(struct node)),
    AREA(blocks, 4 * sizeof(struct block)),
    AREA(head.stretches, 2 * sizeof(uint64_t)),
    AREA(shadows[1], 2 * sizeof(uint64_t)),
    AREA(thread_buffer, sizeof(uint64_t)),
    AREA(thread_buffer.tallies[0], 2 * sizeof(struct tally)),
    AREA(thread_buffer.tallies[1], 2 * sizeof(struct tally)),
};

static void build_sites(struct model *model)
{
    const uint64_t module = 1ULL << FRAME_MODULE_SHIFT;
    const uint64_t frames[] = {module | 0x1100, module | 0x1200, module | 0x1200,
                               0x9000,          FRAME_PART | 1,  FRAME_PART | 4};
    const struct script_name name = {.line = 7, .size = 10, .text = "a.rb\0main"};
    const struct site sites[] = {
        {.kind = SITE_MALLOC, .depth = 4},
        {.kind = SITE_MMAP, .depth = 1},
        {.kind = SITE_SAMPLED, .base = 1, .sample_bytes = 4096},
        {.kind = SITE_NAME, .first_frame = COUNT_OF(frames), .depth = 3},
        {.kind = SITE_MALLOC, .first_frame = 4, .depth = 2},
    };
    memcpy(mempcpy(model->frames, frames, sizeof frames), &name, 3 * sizeof *frames);
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        struct site *site = memcpy(&model->sites[i + 1], &sites[i], sizeof *site);
        site->ready = 1;
        if (site->kind != SITE_NAME)
            site->banks[0] =
                (struct counters){.allocs = 512, .alloc_bytes = 9000, .frees = 256, .life_ticks = 5};
    }
}

static void build(struct model *model)
{
    model->head.usage =
        (struct region_usage){.epochs = 2, .modules = 2, .sites = 5, .thread_buffers = 1, .ranges = 1};
    model->modules[1] = (struct region_module){.start = 0x1000, .end = 0x2000, .path = "gone.so"};
    model->ranges[0] = (struct mapped_range){.start = 0x7000, .end = 0x8000, .site = 2};
    model->head.epochs[1] = (struct epoch){.began = 5, .collections = 1};
    model->head.stretches[0] = stretch_entry(0x40000, 1);
    model->shadows[1][1] = shadow_word((struct held){.size = 24, .site = 1});
    model->thread_buffer.tallies[0][0] =
        (struct tally){.site = 1, .counters = {.allocs = 1, .alloc_bytes = 10}};
    for (uint32_t slot = 0; slot < 3; slot++) {
        model->nodes[0].tags[slot] = (uint16_t)(0x8000 | 16 * slot);
        model->blocks[slot] =
            (struct block){.where = 1 << 25 | (1 + 2 * slot) << 5, .size_low = 16, .born = 4 * slot};
    }
    build_sites(model);
}

static void scribble(struct model *model, struct input input)
{
    while (input.size) {
        uint64_t choice = input_take(&input, 1), width = 1 << choice % 4;
        const struct area *area = &areas[choice / 4 % COUNT_OF(areas)];
        uint64_t offset = input_take(&input, 2) * width % area->size, value = input_take(&input, 8);
        memcpy((char *)model + area->offset + offset, &value, width);
    }
}

struct census {
    struct counter_reader *counter_reader;
    struct epochs epochs;
    size_t blocks;
};

static void visit(void *context, const struct live_block *block)
{
    struct census *census = context;
    REQUIRE(counter_reader_stack(census->counter_reader, block->site) && block->age_ms >= 0);
    epochs_age(&census->epochs, block->born);
    census->blocks++;
}

static bool read_all(struct trace *trace)
{
    struct stats stats = {0};
    struct census census = {.counter_reader = counter_reader_create(trace)};
    counter_reader_read(census.counter_reader, &stats);
    vec_each (site, &stats.sites)
        REQUIRE(stack_location(site->stack) && stats_site(&stats, site->id) == site);
    epochs_read(trace, &census.epochs);
    counter_reader_each_block(census.counter_reader, visit, &census);
    bool whole = stats.sites.count == 3 && census.blocks == 5;
    static const unsigned depths[] = {2, 0, 1, REGION_DEPTH_MAX};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        counter_reader_set_depth(census.counter_reader, depths[i]);
        counter_reader_read(census.counter_reader, &stats);
        vec_each (part, stats_parts(&stats))
            REQUIRE(stats_site(&stats, part->id) && stack_location(stats_site(&stats, part->id)->stack));
    }
    counter_reader_reset(census.counter_reader);
    counter_reader_read(census.counter_reader, &stats);
    REQUIRE(!stats.sites.count);
    stats_deinit(&stats);
    vec_deinit(&census.epochs.log);
    counter_reader_destroy(census.counter_reader);
    return whole;
}

HARNESS(region)
{
    int fd = memfd_create("region", MFD_ALLOW_SEALING | MFD_CLOEXEC);
    REQUIRE(ftruncate(fd, sizeof(struct model)) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    struct model *model = mmap(NULL, sizeof *model, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    build(model);
    scribble(model, input);
    munmap(model, sizeof *model);

    struct process ended = {.dir = -1};
    SCOPED(modules_deinit) struct modules modules = {.process = &ended};
    SCOPED(symbolizer_deinit) struct symbolizer symbolizer = {0};
    struct trace trace = {
        .modules = &modules, .symbolizer = &symbolizer, .picked_up = true, .clock_base_ns = clock_now_ns()};
    REQUIRE(region_file_open(&trace.region, fd, 0, &layout, ERROR_LOGGED));
    bool whole = read_all(&trace);
    region_file_close(&trace.region);
    return whole;
}
