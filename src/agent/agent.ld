/* The agent is one block of position-independent code with no relocations and no data of its own.
   The addresses are the IMAGE_ offsets of image.h. */
SECTIONS
{
    . = 0x3000;
    .text : { KEEP(*(.exports)) *(.text.hot .text .text.*) *(.rodata .rodata.*) }
    ASSERT(. <= 0x18000, "the agent's code has outgrown its place")
    .data : { *(.data .data.* .bss .bss.* .got) }
    ASSERT(SIZEOF(.data) == 0, "the agent's variables belong in agent_config or agent_state")
    .rela.dyn : { *(.rela .rela.*) }
    ASSERT(SIZEOF(.rela.dyn) == 0, "the agent must have no relocations")
    . = 0x22000;
    .config (NOLOAD) : { config = .; . += 1; }
    . = 0x26000;
    .state (NOLOAD) : { state = .; . += 1; }
    . = 0x27000;
    .eh_frame_hdr : { *(.eh_frame_hdr) }
    .eh_frame : { *(.eh_frame) }
    /DISCARD/ : { *(.note.* .comment .dynsym .dynstr .hash .gnu.hash .dynamic) }
}
