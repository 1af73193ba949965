/* The agent is one block of position-independent code with no relocations and no data of its own.
   The addresses are the IMAGE_ offsets of image.h. */
SECTIONS
{
    . = 0x3000;
    .text : { KEEP(*(.exports)) *(.text.hot .text .text.*) *(.rodata .rodata.*) }
    ASSERT(. <= ALIGN(0x1b000, PAGE_BYTES_MAX) - 0x2000, "the agent's code has outgrown its place")
    .data : { *(.data .data.* .bss .bss.*) }
    ASSERT(SIZEOF(.data) == 0, "the agent's variables belong in agent_config or agent_state")
    .got ALIGN(PAGE_BYTES_MAX) : { *(.got .got.plt) } /* at most the linker's own words: any other would need a relocation */
    .rela.dyn : { *(.rela .rela.*) }
    ASSERT(SIZEOF(.rela.dyn) == 0, "the agent must have no relocations")
    . = ALIGN(0x1b000, PAGE_BYTES_MAX) + ALIGN(0x8000, PAGE_BYTES_MAX);
    .config (NOLOAD) : { config = .; . += 1; }
    . = config + ALIGN(0x4000, PAGE_BYTES_MAX);
    .state (NOLOAD) : { state = .; . += 1; }
    . = state + 0x1000;
    .eh_frame_hdr : { *(.eh_frame_hdr) }
    .eh_frame : { *(.eh_frame) }
    /DISCARD/ : { *(.note.* .comment .dynsym .dynstr .hash .gnu.hash .dynamic) }
}
