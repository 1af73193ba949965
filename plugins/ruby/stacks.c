// `threads`: the script frames of a native thread, read from outside.
#include "arch/cpu.h"
#include "base/text.h"
#include "ruby/objects/code.h"
#include "ruby/objects/slots.h"
#include "runtime/scripts.h"

#define LINKS_MAX 100000 // in all the lists of threads
#define FRAMES_MAX 1000

enum {
    VM_RACTORS = 8,
    VM_MAIN_THREAD = 40,
    OLD_VM_MAIN_THREAD = 192, // in 2.7, which has no Ractors
};

struct stack_reader {
    struct ruby_reader reader;
    uint64_t vm_variable;
    struct map threads; // Ruby's records, by pthread_t
    unsigned links_left;
};

static bool is_thread(struct ruby_reader *reader, uint64_t thread)
{
    return thread && ruby_word(reader, ruby_word(reader, thread + THREAD_SELF) + DATA_POINTER) == thread;
}

// 0 for one that shares native threads with others, and is not running.
static uint64_t pthread_of(struct ruby_reader *reader, uint64_t thread)
{
    const struct ruby_layout *layout = reader->layout;
    return ruby_word(reader, (layout->version >= 32 ? ruby_word(reader, thread + THREAD_NATIVE) : thread) +
                                 layout->native_id);
}

// The next link of a circular list, or 0 once it is back at `first`.
static uint64_t next_link(struct stack_reader *stacks, uint64_t link, uint64_t first)
{
    if (!stacks->links_left)
        return 0;
    stacks->links_left--;
    uint64_t next = ruby_word(&stacks->reader, link);
    return next == first ? 0 : next;
}

// A thread begins with its link. Gives the one link that is no thread: the list's head.
static uint64_t add_threads(struct stack_reader *stacks, uint64_t first)
{
    uint64_t head = 0;
    for (uint64_t link = first; link; link = next_link(stacks, link, first))
        if (!is_thread(&stacks->reader, link))
            head = link;
        else if (pthread_of(&stacks->reader, link))
            map_put(&stacks->threads, pthread_of(&stacks->reader, link), (void *)link);
    return head;
}

// Each Ractor has a list. The main one comes first, and shows how far its head is from the Ractor's link.
static void find_threads(struct stack_reader *stacks)
{
    struct ruby_reader *reader = &stacks->reader;
    stacks->links_left = LINKS_MAX;
    uint64_t vm = ruby_word(reader, stacks->vm_variable), ractors = vm + VM_RACTORS;
    if (reader->layout->version == 27) {
        add_threads(stacks,
                    ruby_word(reader, vm + ruby_after_mutex(reader->space.modules, OLD_VM_MAIN_THREAD)));
        return;
    }
    uint64_t head = add_threads(stacks, ruby_word(reader, vm + VM_MAIN_THREAD));
    uint64_t main = next_link(stacks, ractors, ractors);
    for (uint64_t link = main; head && link && (link = next_link(stacks, link, ractors));)
        add_threads(stacks, link + (head - main));
}

static uint64_t pthread_at(const struct stack_reader *stacks, uint64_t thread_pointer)
{
    if (CPU_TLS_IS_ABOVE)
        map_each (entry, &stacks->threads)
            if (cpu_is_descriptor_of(entry->key, thread_pointer))
                return entry->key;
    return thread_pointer;
}

// A native thread is used again when its Ruby thread has ended, and the record is freed some time later.
static uint64_t running_context(struct stack_reader *stacks, uint64_t thread_pointer)
{
    struct ruby_reader *reader = &stacks->reader;
    uint64_t pthread = pthread_at(stacks, thread_pointer),
             thread = (uint64_t)map_get(&stacks->threads, pthread);
    uint64_t context = ruby_word(reader, thread + reader->layout->thread_context);
    return is_thread(reader, thread) && pthread_of(reader, thread) == pthread &&
                   ruby_word(reader, context + reader->layout->context_thread) == thread &&
                   ruby_word(reader, context + CONTEXT_STACK)
               ? context
               : 0;
}

// As in a site, methods written in C and those of the core's own files are left out.
static void add_frame(struct ruby_reader *reader, uint64_t frame, frame_list *frames, struct notes *text)
{
    uint64_t code = ruby_word(reader, frame + FRAME_CODE);
    uint32_t line;
    if (!ruby_code_line(reader, code, ruby_word(reader, frame + FRAME_PC), &line))
        return;
    scoped_free char *path = ruby_text(reader, ruby_code_path(reader, code), SCRIPT_FILE_MAX),
                     *label = ruby_text(reader, ruby_code_label(reader, code), SCRIPT_FUNCTION_MAX);
    if (path && !text_starts(path, "<internal:"))
        vec_push(frames, (struct frame){.function = notes_keep(text, label),
                                        .file = notes_keep(text, path),
                                        .line = line});
}

static void read_stack(void *state, struct script_thread thread, frame_list *frames, struct notes *text)
{
    struct stack_reader *stacks = state;
    struct ruby_reader *reader = &stacks->reader;
    space_forget_all(&reader->space);
    if (!running_context(stacks, thread.thread_pointer))
        find_threads(stacks);
    struct range stack = ruby_context_frames(reader, running_context(stacks, thread.thread_pointer));
    uint64_t size = reader->layout->frame_bytes;
    // The last frame of every stack is a placeholder.
    for (uint64_t i = 0; i + 1 < range_bytes(stack) / size && i < FRAMES_MAX; i++)
        add_frame(reader, stack.start + i * size, frames, text);
}

static void close_stacks(void *state)
{
    struct stack_reader *stacks = state;
    space_close(&stacks->reader.space);
    map_deinit(&stacks->threads);
    free(stacks);
}

static bool open_reader(struct stack_reader *stacks, struct modules *modules, struct error *err)
{
    struct ruby_reader *reader = &stacks->reader;
    if (!ruby_recognise(modules, &reader->ruby, err) ||
        !space_open(&reader->space, modules, (struct space_options){.without_usage = true}, err))
        return false;
    struct load_path count = {0};
    load_path_find(&modules->memory, module_lookup(reader->ruby.module, "rb_gc_count"), &count);
    reader->layout = reader->ruby.layout;
    reader->words_left = UINT64_MAX;
    stacks->vm_variable = count.root;
    find_threads(stacks);
    return stacks->threads.count || error_set(err, "no thread of Ruby's was found");
}

static void *open_stacks(struct modules *modules, struct error *err)
{
    struct stack_reader *stacks = xcalloc(1, sizeof *stacks);
    if (open_reader(stacks, modules, err))
        return stacks;
    close_stacks(stacks);
    return NULL;
}

const struct script_stacks ruby_stacks = {
    .open = open_stacks, .read = read_stack, .close = close_stacks, .evaluator = RUBY_EVALUATOR};
