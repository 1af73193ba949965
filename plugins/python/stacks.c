// The script frames of a stopped thread, for `threads`.
#include "arch/cpu.h"
#include "python/frames.h"
#include "python/lines.h"
#include "python/names.h"

#define INTERPRETERS_MAX 1024
#define FRAMES_MAX 2048
#define LINES_BYTES_MAX (16 * MIB)

struct thread_state {
    uint64_t address, ident, tid;
};

struct stack_reader {
    struct python_heap heap;
    VEC(struct thread_state) states; // when last listed; the newest interpreter's come first
};

static struct thread_state read_state(struct python_heap *heap, uint64_t address)
{
    return (struct thread_state){.address = address,
                                 .ident = space_word(&heap->space, address + heap->python.layout->thread_id),
                                 .tid = python_thread_tid(heap, address)};
}

static void list_states(struct stack_reader *reader)
{
    struct python_heap *heap = &reader->heap;
    uint64_t interpreter = python_first_interpreter(heap);
    reader->states.count = 0;
    for (int i = 0; interpreter && i < INTERPRETERS_MAX; i++) {
        scoped_vec pointer_list threads = {0};
        bool whole = python_list_threads(heap, interpreter, &threads);
        vec_each (thread, &threads)
            vec_push(&reader->states, read_state(heap, *thread));
        interpreter =
            whole ? space_word(&heap->space, interpreter + heap->python.layout->interpreter_next) : 0;
    }
}

// Old versions have no tid, and some keep the parent's after a fork.
static bool belongs_to(struct thread_state state, struct script_thread thread)
{
    return cpu_is_descriptor_of(state.ident, thread.thread_pointer) ||
           (state.tid && state.tid == (uint64_t)thread.tid);
}

// 0 if it cannot be read.
static uint32_t read_line(struct python_heap *heap, uint64_t code, uint64_t position)
{
    const struct python_layout *layout = heap->python.layout;
    uint64_t lines = space_word(&heap->space, code + layout->code_lines);
    uint64_t size = space_word(&heap->space, lines + OBJECT_SIZE);
    if (!python_type_if(heap, lines, SHAPE_BYTES) || size > LINES_BYTES_MAX)
        return 0;
    scoped_free uint8_t *bytes = xmalloc(size + 1);
    struct line_table table = {.at = bytes,
                               .end = bytes + size,
                               .first_line =
                                   (uint32_t)space_number(&heap->space, code + layout->code_first_line, 4),
                               .minor = layout->minor};
    return space_read(&heap->space, lines + BYTES_TEXT, bytes, size) ? python_line_at(table, position) : 0;
}

// The number of its instruction; negative while its call is still being set up.
static int64_t read_position(struct python_heap *heap, uint64_t frame, uint64_t code)
{
    const struct python_layout *layout = heap->python.layout;
    struct space *space = &heap->space;
    if (python_frames_are_objects(layout))
        return python_object_position(layout,
                                      (int32_t)space_number(space, frame + layout->frame_instruction, 4));
    int64_t at =
        (int64_t)(space_word(space, frame + layout->frame_instruction) - code - layout->code_bytes) >> 1;
    if (at >= (int32_t)space_number(space, code + layout->code_first_traceable, 4))
        return at;
    return space_number(space, frame + layout->frame_owner, 1) == OWNED_BY_GENERATOR ? MAX(at, 0) : -1;
}

static void add_frame(struct python_heap *heap, uint64_t frame, frame_list *frames, struct notes *text)
{
    const struct python_layout *layout = heap->python.layout;
    uint64_t code = python_frame_code(heap, frame);
    int64_t position = code ? read_position(heap, frame, code) : -1;
    if (position < 0)
        return;
    scoped_free char *function =
        python_text(heap, space_word(&heap->space, code + layout->code_name), NAME_MAX_LENGTH);
    scoped_free char *file =
        python_text(heap, space_word(&heap->space, code + layout->code_file), NAME_MAX_LENGTH);
    vec_push(frames, (struct frame){.function = notes_keep(text, function ?: "?"),
                                    .file = notes_keep(text, file ?: "?"),
                                    .line = read_line(heap, code, (uint64_t)position)});
}

// A thread that has entered a subinterpreter has a state in each. False if those listed have no frames.
static bool add_frames(struct stack_reader *reader, struct script_thread thread, frame_list *frames,
                       struct notes *text)
{
    struct python_heap *heap = &reader->heap;
    bool found = false;
    int steps = 0;
    vec_each (state, &reader->states) {
        if (!belongs_to(*state, thread) || !belongs_to(read_state(heap, state->address), thread))
            continue;
        for (uint64_t frame = python_innermost_frame(heap, state->address); frame && steps < FRAMES_MAX;
             frame = space_word(&heap->space, frame + heap->python.layout->frame_previous), steps++) {
            add_frame(heap, frame, frames, text);
            found = true;
        }
    }
    return found;
}

static void read_stack(void *context, struct script_thread thread, frame_list *frames, struct notes *text)
{
    struct stack_reader *reader = context;
    space_forget_all(&reader->heap.space);
    if (add_frames(reader, thread, frames, text))
        return;
    list_states(reader);
    add_frames(reader, thread, frames, text);
}

static void close_reader(void *context)
{
    struct stack_reader *reader = context;
    python_close(&reader->heap);
    vec_deinit(&reader->states);
    free(reader);
}

static void *open_reader(struct modules *modules, struct error *err)
{
    struct python python;
    if (!python_recognise(modules, &python, err))
        return NULL;
    struct stack_reader *reader = xcalloc(1, sizeof *reader);
    if (!python_open_recognised(&reader->heap, &python, (struct space_options){.without_usage = true}, err)) {
        close_reader(reader);
        return NULL;
    }
    list_states(reader);
    return reader;
}

const struct script_stacks python_stacks = {
    .open = open_reader, .read = read_stack, .close = close_reader, .evaluator = PYTHON_EVALUATOR};
