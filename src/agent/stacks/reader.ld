/* A script reader is one block of position-independent code, behind `struct reader_exports`. */
SECTIONS
{
    . = 0;
    .text : { LONG(script_next) LONG(script_describe) LONG(script_top_frame_key) *(.text .text.* .rodata .rodata.*) }
    ASSERT(. <= 0x2000, "a reader has outgrown its place")
    .data : { *(.data .data.* .bss .bss.*) }
    ASSERT(SIZEOF(.data) == 0, "a reader has no variables")
    .got ALIGN(PAGE_BYTES_MAX) : { *(.got .got.plt) } /* at most the linker's own words: any other would need a relocation */
    .rela.dyn : { *(.rela .rela.*) }
    ASSERT(SIZEOF(.rela.dyn) == 0, "a reader must have no relocations")
    /DISCARD/ : { *(.eh_frame .note.* .comment .dynsym .dynstr .hash .gnu.hash .dynamic) }
}
