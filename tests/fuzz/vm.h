// A small JVM that answers JDWP and our agent's commands in this process: the linker puts it in the place of
// transfer_send() and transfer_receive().
#pragma once

#include "fuzz.h"

// Objects to ask about.
enum {
    VM_HOLDER = 1,
    VM_STRING = 2,
    VM_ARRAY = 4,
    VM_CLASS = 5,
    VM_RUBY_OBJECT = 8,
    VM_RUBY_ARRAY = 14,
};

// Makes its heap anew, and awaits a handshake. Every 12 bytes of `lies` change a value in the heap, or a
// reply.
void vm_start(struct input lies);
