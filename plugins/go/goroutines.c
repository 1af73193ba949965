#include "go/goroutines.h"

#include "base/checked.h"
#include "base/progress.h"

#define GOROUTINES_MAX (1 << 24)
#define STACK_BYTES_MAX (2 * GIB)
#define FRAMES_MAX 32
#define WAITERS_ASKED 64 // of each origin, for where most of them wait
#define PROGRESS_STEP 4096

// Offsets in a g, and its states.
enum {
    G_STACK_LOW = 0,
    G_STACK_HIGH = 8,
    G_SCHED_PC = 64,
    G_IDLE = 0,
    G_WAITING = 4,
    G_DEAD = 6,
    G_LEAKED = 10,
    G_DEAD_EXTRA = 11,
    G_SCANNED = 0x1000, // beside any other
};

struct wait_place {
    struct stack stack;
    unsigned votes; // in the latest reading
};

struct origin {
    struct stack stack;
    struct map places; // by a hash of the return addresses
    struct origin_group group;
    unsigned asked;
};

void go_goroutines_deinit(struct go_goroutines *goroutines)
{
    map_each (entry, &goroutines->origins) {
        struct origin *origin = entry->value;
        map_each (place, &origin->places) {
            stack_deinit(&((struct wait_place *)place->value)->stack);
            free(place->value);
        }
        map_deinit(&origin->places);
        stack_deinit(&origin->stack);
        free(origin);
    }
    map_deinit(&goroutines->origins);
    map_deinit(&goroutines->alive);
}

static struct origin *origin_at(struct go_goroutines *goroutines, const struct go_program *program,
                                uint64_t pc)
{
    struct origin *origin = map_get(&goroutines->origins, pc);
    if (!origin) {
        map_put(&goroutines->origins, pc, origin = xcalloc(1, sizeof *origin));
        origin->group = (struct origin_group){.kind = GROUP_GOROUTINES, .stack = &origin->stack};
        go_frames_append(&program->functions, pc, true, &origin->stack.frames);
    }
    return origin;
}

// By frame pointers. A goroutine that wakes meanwhile gives a stack that the others outvote.
static void vote_on_place(struct origin *origin, const struct go_program *program, struct space *space,
                          uint64_t g, struct range stack)
{
    uint64_t pcs[FRAMES_MAX] = {space_word(space, g + G_SCHED_PC)};
    size_t count = 1;
    for (uint64_t bp = space_word(space, g + program->layout->g.sched_bp);
         count < FRAMES_MAX && range_holds(stack, bp); bp = space_word(space, bp))
        pcs[count++] = space_word(space, bp + WORD);
    uint64_t key = map_hash(0, pcs, count * WORD);
    struct wait_place *place = map_get(&origin->places, key);
    if (!place) {
        map_put(&origin->places, key, place = xcalloc(1, sizeof *place));
        for (size_t i = 0; i < count; i++)
            go_frames_append(&program->functions, pcs[i], true, &place->stack.frames);
    }
    place->votes++;
    origin->asked++;
}

static void count_goroutine(struct go_goroutines *goroutines, const struct go_program *program,
                            struct space *space, uint64_t g)
{
    const struct go_layout *layout = program->layout;
    uint64_t status = space_number(space, g + layout->g.atomicstatus, 4) & ~(uint64_t)G_SCANNED;
    struct range stack = {space_word(space, g + G_STACK_LOW), space_word(space, g + G_STACK_HIGH)};
    if (status == G_IDLE || status == G_DEAD || status == G_DEAD_EXTRA)
        return;
    struct origin *origin = origin_at(goroutines, program, space_word(space, g + layout->g.gopc));
    map_put(&goroutines->alive, space_word(space, g + layout->g.goid), origin);
    origin->group.count++;
    origin->group.bytes +=
        layout->g.size + (range_bytes(stack) <= STACK_BYTES_MAX ? (int64_t)range_bytes(stack) : 0);
    if ((status == G_WAITING || status == G_LEAKED) && origin->asked < WAITERS_ASKED)
        vote_on_place(origin, program, space, g, stack);
}

// Gives the group, and makes the origin ready for the next reading.
static struct origin_group close_count(struct origin *origin)
{
    struct origin_group group = origin->group;
    unsigned most = 0;
    map_each (entry, &origin->places) {
        struct wait_place *place = entry->value;
        group.waiting_at = place->votes > most ? &place->stack : group.waiting_at;
        most = MAX(most, place->votes);
        place->votes = 0;
    }
    origin->group.count = origin->group.bytes = origin->asked = 0;
    return group;
}

void go_goroutines_add_groups(struct go_goroutines *goroutines, const struct go_program *program,
                              struct space *space, origin_group_list *groups)
{
    SCOPED(map_deinit) struct map earlier = goroutines->alive;
    goroutines->alive = (struct map){0};
    // In this order: the runtime replaces the array before it raises the count.
    uint64_t count = space_word(space, program->goroutine_count),
             all = space_word(space, program->goroutines);
    for (uint64_t i = 0, g; count <= GOROUTINES_MAX && i < count && (g = space_word(space, all + i * WORD));
         i++) {
        if (i % PROGRESS_STEP == PROGRESS_STEP - 1 && !progress_step("reading goroutines", i, count))
            break;
        count_goroutine(goroutines, program, space, g);
    }
    map_each (entry, &earlier)
        ((struct origin *)entry->value)->group.ended += !map_get(&goroutines->alive, entry->key);
    map_each (entry, &goroutines->origins) {
        struct origin_group group = close_count(entry->value);
        if (group.count)
            vec_push(groups, group);
    }
}
