#include "symbols/compressed.h"

#include "base/units.h"
#include "proc/own_memory.h"

#include <gelf.h>
#include <lzma.h>
#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2 // ELFCOMPRESS_ZSTD, which older headers lack
#define XZ_BYTES_MAX (256 * MIB)
#define XZ_DICTIONARY_BYTES_MAX (80 * MIB) // enough for xz -9
#define XZ_USUAL_RATIO 8

Elf *compressed_open_xz(const void *bytes, size_t size, inflated_buffers *buffers)
{
    for (size_t room = size * XZ_USUAL_RATIO;
         room && room <= XZ_BYTES_MAX && own_memory_check(room, "a table of symbols", ERROR_LOGGED);
         room *= 4) {
        scoped_free uint8_t *file = xmalloc(room);
        size_t taken = 0, made = 0;
        lzma_ret result = lzma_stream_buffer_decode(&(uint64_t){XZ_DICTIONARY_BYTES_MAX}, 0, NULL, bytes,
                                                    &taken, size, file, &made, room);
        if (result == LZMA_OK)
            return elf_memory(*vec_push(buffers, TAKE(file)), made);
        if (result != LZMA_BUF_ERROR)
            break;
    }
    return NULL;
}

static void inflate_section(Elf_Scn *section, GElf_Shdr header, size_t size, inflated_buffers *buffers)
{
    // libdw reads one or the other, by its version.
    Elf_Data *raw = elf_rawdata(section, NULL), *cooked = elf_getdata(section, NULL);
    scoped_free void *bytes = malloc(size);
    if (!raw || !cooked || !bytes || raw->d_size < sizeof(Elf64_Chdr) ||
        ZSTD_decompress(bytes, size, (char *)raw->d_buf + sizeof(Elf64_Chdr),
                        raw->d_size - sizeof(Elf64_Chdr)) != size)
        return;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = raw->d_size = cooked->d_size = size;
    raw->d_type = cooked->d_type = ELF_T_BYTE;
    raw->d_buf = cooked->d_buf = *vec_push(buffers, TAKE(bytes));
    gelf_update_shdr(section, &header);
}

void compressed_inflate_zstd(Elf *elf, inflated_buffers *buffers)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Chdr compression;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
            header.sh_flags & SHF_COMPRESSED && gelf_getchdr(section, &compression) &&
            compression.ch_type == COMPRESSED_WITH_ZSTD)
            inflate_section(section, header, compression.ch_size, buffers);
    }
}

void inflated_buffers_deinit(inflated_buffers *buffers)
{
    vec_each (buffer, buffers)
        free(*buffer);
    vec_deinit(buffers);
}
