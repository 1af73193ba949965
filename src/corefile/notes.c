// The notes of a core file: the process, its threads, its auxiliary vector and its mapped files.
#include "corefile/parts.h"

#include "base/text.h"

#include <signal.h>
#include <string.h>
#include <sys/procfs.h>

#define AUXILIARY_MAX 256
#define FILE_NOTE_MAX_BYTES (256 * MIB)
#define DELETED " (deleted)"

// NT_FILE. The paths follow the entries.
struct file_note {
    uint64_t count, page_bytes;
    struct {
        struct range range;
        uint64_t page;
    } entries[];
};

static bool read_note(const struct core *core, struct core_note note, void *contents, size_t size)
{
    return note.size >= size && core_read_at(core, note.offset, contents, size);
}

static bool add_thread(struct core *core, struct core_note note)
{
    struct elf_prstatus status;
    if (!read_note(core, note, &status, sizeof status))
        return false;
    if (!core->threads.count && !core->from_gcore && status.pr_cursig > 0 && status.pr_cursig < NSIG)
        core->signal = status.pr_cursig;
    vec_push(&core->threads,
             (struct core_thread){.tid = MAX(status.pr_pid, 0), .regs = registers_from_core(status.pr_reg)});
    return true;
}

static bool read_process(struct core *core, struct core_note note)
{
    struct elf_prpsinfo process;
    if (!read_note(core, note, &process, sizeof process))
        return false;
    core->process.pid = MAX(process.pr_pid, 0);
    memcpy(core->name, process.pr_fname, sizeof core->name - 1);
    memcpy(core->command, process.pr_psargs, sizeof core->command - 1);
    for (size_t length = strlen(core->command); length && core->command[length - 1] == ' ';)
        core->command[--length] = '\0';
    return true;
}

static bool read_auxiliary(struct core *core, struct core_note note)
{
    Elf64_auxv_t entries[AUXILIARY_MAX];
    size_t count = MIN(note.size / sizeof *entries, AUXILIARY_MAX);
    if (!read_note(core, note, entries, count * sizeof *entries))
        return false;
    core->auxiliary.count = 0;
    for (size_t i = 0; i < count; i++)
        vec_push(&core->auxiliary, entries[i]);
    return true;
}

static bool read_files(struct core *core, struct core_note note)
{
    if (core->file_note || note.size < sizeof(struct file_note) || note.size > FILE_NOTE_MAX_BYTES)
        return false;
    const struct file_note *files = (void *)(core->file_note = xcalloc(note.size + 1UL, 1));
    if (!read_note(core, note, core->file_note, note.size) ||
        files->count > (note.size - sizeof *files) / sizeof *files->entries)
        return false;
    char *path = core->file_note + sizeof *files + files->count * sizeof *files->entries;
    for (size_t i = 0, length; i < files->count; i++, path += length + 1) {
        struct range range = files->entries[i].range;
        if (path >= core->file_note + note.size || range.start >= range.end || range.end > INT64_MAX ||
            (range.start | range.end) % PAGE_BYTES_MIN)
            return false;
        length = strlen(path);
        bool deleted = text_ends(path, DELETED);
        if (deleted)
            path[length - strlen(DELETED)] = '\0';
        vec_push(&core->files,
                 (struct core_mapped_file){range, files->entries[i].page * files->page_bytes, path, deleted});
    }
    vec_sort(&core->files, range_compare);
    return true;
}

static bool take_note(struct core *core, struct core_note note)
{
    switch (note.type) {
    case NT_PRSTATUS:
        return add_thread(core, note);
    case NT_PRPSINFO:
        return read_process(core, note);
    case NT_AUXV:
        return read_auxiliary(core, note);
    case NT_FILE:
        return read_files(core, note);
    default:
        break;
    }
    // A thread's other notes follow its NT_PRSTATUS. Of two with vector registers, the larger has them all.
    struct core_thread *thread = core->threads.count ? &core->threads.items[core->threads.count - 1] : NULL;
    uint64_t first_word;
    if (thread && note.size >= WORD && core_read_at(core, note.offset, &first_word, WORD))
        registers_add_note(&thread->regs, note.type, first_word);
    if (thread && registers_are_vectors(note.type) && note.size > thread->vectors.size)
        thread->vectors = note;
    return true;
}

static bool read_segment(struct core *core, struct core_note segment, struct error *err)
{
    struct {
        Elf64_Nhdr header;
        char owner[8];
    } head;
    uint64_t at = segment.offset, end = at + segment.size;
    while (at + sizeof head <= end && core_read_at(core, at, &head, sizeof head) && head.header.n_namesz) {
        struct core_note note = {.type = head.header.n_type,
                                 .size = head.header.n_descsz,
                                 .offset = at + sizeof head.header + round_up(head.header.n_namesz, 4)};
        if (note.offset + note.size > end)
            return core->gaps.cut_bytes ||
                   error_set(err, "it is damaged: a note runs past the end of the notes");
        bool known = !strncmp(head.owner, "CORE", sizeof head.owner) ||
                     !strncmp(head.owner, "LINUX", sizeof head.owner);
        if (known && !take_note(core, note))
            return error_set(err, "it is damaged: its note of type %#x makes no sense", note.type);
        at = note.offset + round_up(note.size, 4);
    }
    return true;
}

uint64_t core_auxiliary(const struct core *core, uint64_t type)
{
    vec_each (entry, &core->auxiliary)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}

bool core_read_notes(struct core *core, struct error *err)
{
    vec_each (segment, &core->note_segments)
        if (!read_segment(core, *segment, err))
            return false;
    core->page_bytes = core_auxiliary(core, AT_PAGESZ) ?: PAGE_BYTES_MIN;
    if (core->page_bytes < PAGE_BYTES_MIN || core->page_bytes > PAGE_BYTES_MAX ||
        core->page_bytes & (core->page_bytes - 1))
        return error_set(err, "it is damaged: it claims pages of %zu bytes", core->page_bytes);
    return core->threads.count || core->gaps.cut_bytes || error_set(err, "it is damaged: it holds no thread");
}

void core_list_vectors(const struct core *core, const struct core_thread *thread, word_vector *words)
{
    uint64_t saved[VECTOR_STATE_BYTES / WORD];
    size_t size = MIN(thread->vectors.size, sizeof saved);
    if (core_read_at(core, thread->vectors.offset, saved, size))
        registers_list_saved_vectors(saved, size, words);
}
