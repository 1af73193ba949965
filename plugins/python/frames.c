#include "python/frames.h"

#define CHAIN_MAX 100000
#define THREAD_ATTEMPTS 16

uint64_t python_first_interpreter(struct python_heap *heap)
{
    return space_word(&heap->space, heap->python.runtime + heap->python.layout->runtime_interpreters);
}

// False if the chain broke, as it does at a thread that has just ended.
static bool follow_threads(struct python_heap *heap, uint64_t interpreter, pointer_list *threads)
{
    uint64_t head = interpreter + heap->python.layout->interpreter_threads;
    space_forget(&heap->space, head, WORD);
    threads->count = 0;
    for (uint64_t thread = space_word(&heap->space, head); thread;
         thread = space_word(&heap->space, thread + THREAD_NEXT)) {
        space_forget(&heap->space, thread, WORD * THREAD_WORDS);
        if (space_word(&heap->space, thread + THREAD_INTERPRETER) != interpreter ||
            threads->count == CHAIN_MAX)
            return false;
        vec_push(threads, thread);
    }
    return true;
}

bool python_list_threads(struct python_heap *heap, uint64_t interpreter, pointer_list *threads)
{
    for (int attempt = 0; attempt < THREAD_ATTEMPTS && threads->count < CHAIN_MAX; attempt++)
        if (follow_threads(heap, interpreter, threads))
            return true;
    return false;
}

uint64_t python_thread_tid(struct python_heap *heap, uint64_t thread)
{
    const struct python_layout *layout = heap->python.layout;
    return layout->minor < 11 ? 0 : space_word(&heap->space, thread + layout->thread_id + WORD);
}

uint64_t python_innermost_frame(struct python_heap *heap, uint64_t thread)
{
    const struct python_layout *layout = heap->python.layout;
    uint64_t frame = space_word(&heap->space, thread + layout->thread_frame);
    return frame && python_has_c_frames(layout) ? space_word(&heap->space, frame + layout->cframe_frame)
                                                : frame;
}

uint64_t python_frame_code(struct python_heap *heap, uint64_t frame)
{
    const struct python_layout *layout = heap->python.layout;
    uint64_t code = UNTAGGED(space_word(&heap->space, frame + layout->frame_code));
    if (!python_frames_are_objects(layout) &&
        space_number(&heap->space, frame + layout->frame_owner, 1) >= OWNED_BY_C_STACK)
        return 0;
    return space_word(&heap->space, code + OBJECT_TYPE) == heap->code_type ? code : 0;
}
