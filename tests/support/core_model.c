#include "core_model.h"

#include "arch/registers.h"
#include "base/page.h"

#include <signal.h>
#include <string.h>
#include <sys/procfs.h>

static void pad(FILE *out, size_t unit)
{
    while ((size_t)ftell(out) % unit)
        fputc(0, out);
}

static void write_note(FILE *out, uint32_t type, const void *contents, size_t size)
{
    fwrite(&(Elf64_Nhdr){sizeof "CORE", (uint32_t)size, type}, sizeof(Elf64_Nhdr), 1, out);
    fwrite("CORE", sizeof "CORE", 1, out);
    pad(out, 4);
    fwrite(contents, size, 1, out);
    pad(out, 4);
}

static void write_files(FILE *out, struct core_model model)
{
    scoped_free char *note = NULL;
    size_t size = 0;
    uint64_t head[2] = {0, PAGE_BYTES_MIN};
    FILE *files = open_memstream(&note, &size);
    fwrite(head, sizeof head, 1, files);
    for (const struct model_segment *segment = model.segments; segment < model.segments + model.count;
         segment++)
        if (segment->path)
            fwrite((uint64_t[]){segment->range.start, segment->range.end, head[0]++}, WORD, 3, files);
    for (size_t i = 0; i < model.count; i++)
        if (model.segments[i].path)
            fwrite(model.segments[i].path, strlen(model.segments[i].path) + 1, 1, files);
    fclose(files);
    memcpy(note, head, sizeof head);
    write_note(out, NT_FILE, note, size);
}

static void write_notes(FILE *out, struct core_model model)
{
    uint64_t code = model.segments[0].range.start, stack = model.segments[model.count - 1].range.start;
    struct registers regs = registers_at(code + 512, stack + 256);
    struct elf_prstatus status = {.pr_cursig = SIGSEGV, .pr_pid = MODEL_CORE_PID};
    struct elf_prpsinfo process = {.pr_pid = MODEL_CORE_PID, .pr_fname = "model", .pr_psargs = "model -v "};
    const uint64_t auxiliary[] = {AT_PAGESZ, PAGE_BYTES_MIN, AT_ENTRY, code + 512,
                                  AT_RANDOM, stack,          AT_NULL,  0};
    memcpy(status.pr_reg, &regs, sizeof status.pr_reg);
    write_note(out, NT_PRSTATUS, &status, sizeof status);
    write_note(out, NT_PRPSINFO, &process, sizeof process);
    write_note(out, NT_AUXV, auxiliary, sizeof auxiliary);
    write_files(out, model);
    write_note(out, NT_PRFPREG, &(elf_fpregset_t){0}, sizeof(elf_fpregset_t));
}

struct core_image core_model_write(struct core_model model)
{
    struct core_image image = {0};
    size_t count = model.count + 1, notes = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Phdr);
    scoped_free Elf64_Phdr *headers = xcalloc(count, sizeof *headers);
    char *bytes = NULL;
    FILE *out = open_memstream(&bytes, &image.size);
    fseek(out, (long)notes, SEEK_SET);
    write_notes(out, model);
    image.headers_size = (size_t)ftell(out);
    headers[0] = (Elf64_Phdr){.p_type = PT_NOTE, .p_offset = notes, .p_filesz = image.headers_size - notes};
    pad(out, PAGE_BYTES_MIN);
    image.memory_start = (size_t)ftell(out);
    for (size_t i = 0; i < model.count; i++) {
        const struct model_segment *segment = &model.segments[i];
        headers[i + 1] = (Elf64_Phdr){.p_type = PT_LOAD,
                                      .p_flags = segment->flags,
                                      .p_offset = (size_t)ftell(out),
                                      .p_vaddr = segment->range.start,
                                      .p_filesz = segment->bytes ? range_bytes(segment->range) : 0,
                                      .p_memsz = range_bytes(segment->range),
                                      .p_align = PAGE_BYTES_MIN};
        if (segment->bytes)
            fwrite(segment->bytes, range_bytes(segment->range), 1, out);
    }
    image.memory_end = (size_t)ftell(out);
    if (model.extended_count)
        fwrite(&(Elf64_Shdr){.sh_info = (uint32_t)count}, sizeof(Elf64_Shdr), 1, out);
    fclose(out);
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_type = ET_CORE,
                         .e_machine = CPU_ELF_MACHINE,
                         .e_phoff = sizeof header,
                         .e_shoff = model.extended_count ? image.memory_end : 0,
                         .e_phentsize = sizeof *headers,
                         .e_phnum = model.extended_count ? PN_XNUM : (uint16_t)count};
    memcpy(mempcpy(bytes, &header, sizeof header), headers, count * sizeof *headers);
    image.bytes = (uint8_t *)bytes;
    return image;
}
