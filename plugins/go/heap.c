#include "go/heap.h"

#include "arch/cpu.h"
#include "base/checked.h"
#include "go/processor.h"

#define GO_PAGE_BYTES (8 * KIB)
#define ARENA_BYTES (64 * MIB)
#define ARENAS_MAX (1 << 16)
#define SPANS_MAX (1 << 25)

// Offsets in an mspan, and its states.
enum {
    SPAN_START = 24,
    SPAN_PAGES = 32,
    SPAN_OF_OBJECTS = 1,
    SPAN_MANUAL = 2, // stacks, or with no size of element the collector's work buffers
};

static void list_arenas(const struct go_program *program, struct space *space, range_list *arenas)
{
    uint64_t slice = program->heap + program->layout->heap.arenas;
    uint64_t items = space_word(space, slice), count = space_word(space, slice + WORD);
    for (uint64_t i = 0; count <= ARENAS_MAX && i < count; i++) {
        uint64_t start = ARENA_BASE + space_word(space, items + i * WORD) * ARENA_BYTES;
        if (start < ADDRESS_LIMIT)
            vec_push(arenas, (struct range){start, start + ARENA_BYTES});
    }
    vec_sort(arenas, range_compare);
}

static void list_spans(const struct go_program *program, struct space *space, part_claim_list *spans)
{
    const struct go_layout *layout = program->layout;
    uint64_t slice = program->heap + layout->heap.allspans;
    uint64_t items = space_word(space, slice), count = space_word(space, slice + WORD);
    for (uint64_t i = 0, span;
         count <= SPANS_MAX && i < count && (span = space_word(space, items + i * WORD)); i++) {
        uint64_t state = space_number(space, span + layout->span.state, 1);
        uint64_t start = space_word(space, span + SPAN_START), pages = space_word(space, span + SPAN_PAGES);
        bool is_stack = state == SPAN_MANUAL && space_word(space, span + layout->span.elemsize);
        if ((state == SPAN_OF_OBJECTS || state == SPAN_MANUAL) && start < ADDRESS_LIMIT &&
            pages < ADDRESS_LIMIT / GO_PAGE_BYTES)
            vec_push(spans, (struct part_claim){{start, start + pages * GO_PAGE_BYTES},
                                                is_stack               ? PART_GOROUTINE_STACKS
                                                : state == SPAN_MANUAL ? PART_ANONYMOUS
                                                                       : PART_RUNTIME});
    }
    vec_sort(spans, range_compare);
}

// Claims up to `end`, from `*next`, which it advances. Spans that were read at different moments can overlap.
static void claim_up_to(part_claim_list *claims, uint64_t *next, uint64_t end, enum part part)
{
    if (end <= *next)
        return;
    size_t last = claims->count - 1;
    if (claims->count && claims->items[last].part == part && claims->items[last].range.end == *next)
        claims->items[last].range.end = end;
    else
        vec_push(claims, (struct part_claim){{*next, end}, part});
    *next = end;
}

void go_heap_claim(const struct go_program *program, struct space *space, part_claim_list *claims)
{
    scoped_vec range_list arenas = {0};
    scoped_vec part_claim_list spans = {0};
    list_arenas(program, space, &arenas);
    list_spans(program, space, &spans);
    size_t index = 0;
    uint64_t next = 0;
    vec_each (arena, &arenas) {
        next = MAX(next, arena->start);
        for (; index < spans.count && spans.items[index].range.start < arena->end; index++) {
            const struct part_claim *span = &spans.items[index];
            claim_up_to(claims, &next, span->range.start, PART_RUNTIME_IDLE);
            claim_up_to(claims, &next, MIN(span->range.end, arena->end), span->part);
            if (span->range.end > arena->end)
                break; // it goes on in the next
        }
        claim_up_to(claims, &next, arena->end, PART_RUNTIME_IDLE);
    }
}

static int64_t read_bytes(const struct memory *memory, uint64_t address)
{
    int64_t bytes;
    return memory_read(memory, address, &bytes, sizeof bytes) && bytes >= 0 ? bytes : UNKNOWN;
}

// Every collection is of the whole heap, and tells exactly what is live.
void go_heap_read_collector(const struct go_program *program, const struct memory *memory,
                            struct collector_state *state)
{
    const struct go_layout *layout = program->layout;
    uint64_t controller = program->controller;
    uint32_t collections;
    int32_t percent;
    if (!memory_read(memory, program->stats + layout->stats.numgc, &collections, sizeof collections) ||
        !memory_read(memory, controller, &percent, sizeof percent))
        return;
    *state = (struct collector_state){
        .kind = COLLECTOR_OF_HEAP,
        .collections = collections,
        .old_collections = collections,
        .floor_bytes = read_bytes(memory, controller + layout->controller.heapMarked),
        .used_bytes = read_bytes(memory, controller + layout->controller.heapLive),
        .committed_bytes = checked_add(read_bytes(memory, controller + layout->controller.heapInUse),
                                       read_bytes(memory, controller + layout->controller.heapFree)),
        .limit_bytes = UNKNOWN, // GOMEMLIMIT is only a goal
        .growth_percent = percent > 0 ? percent : UNKNOWN,
    };
}
