// computes KIND: a single thread that makes no system call. It ends if a result is wrong.
//   loop     a loop that needs all its registers
//   caller   a function keeps a value in a scalable register, across a call to distant code without any
//   hidden   the same, but no return address leads to that function
#include "target.h"

void loop(void), caller(void), hidden(void);

__asm__(".arch armv8.2-a+sve\n"
        ".globl loop, caller, hidden\n"
        "loop: add x0, x0, #1\n"
        "      b loop\n"
        "caller: mov x20, #0\n"
        "      b 1f\n"
        "hidden: mov x20, #1\n"
        "      mov x29, #0\n"
        "      mov x30, #0\n"
        "1:    index z31.s, #1, #1\n"
        "      ptrue p6.s\n"
        "2:    cbnz x20, delay\n"
        "      bl delay\n"
        "3:    index z0.s, #1, #1\n"
        "      ptrue p0.s\n"
        "      cmpne p1.s, p0/z, z0.s, z31.s\n"
        "      b.any 4f\n"
        "      eors p1.b, p0/z, p0.b, p6.b\n"
        "      b.none 2b\n"
        "4:    b abort\n"
        "      .skip 8192\n"
        "delay: mov x1, #0x100000\n"
        "5:    subs x1, x1, #1\n"
        "      b.ne 5b\n"
        "      cbnz x20, 3b\n"
        "      ret\n"
        "      .skip 4096\n");

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    free(malloc(1));
    ready();
    (is(argv[1], "loop") ? loop : is(argv[1], "caller") ? caller : hidden)();
}
