// Tables that the linker puts together, so that a command, option, view or plugin is one file and
// nothing else names it. The order of entries is the link order: sort where order matters.
#pragma once

// Declares the table `name` of pointers to `type`.
#define REGISTRY(name, type)                                         \
    extern const type *const __start_##name[] __attribute__((weak)); \
    extern const type *const __stop_##name[] __attribute__((weak))

// Enters `descriptor`, a variable of the table's type.
#define REGISTER(name, descriptor)                                                                         \
    static const __typeof__(descriptor) *const name##_##descriptor __attribute__((used, section(#name))) = \
        &(descriptor)

// `*entry` is each descriptor's address in turn.
#define registry_each(entry, name) \
    for (__typeof__(&__start_##name[0]) entry = __start_##name; entry != __stop_##name; entry++)
