#include "ruby/objects/symbols.h"

#include "ruby/objects/slots.h"

#define SYMBOLS_AN_ARRAY 512 // each as its name, and then itself
#define STATIC_SYMBOL_TAG 0x0c

char *ruby_serial_name(struct ruby_reader *reader, uint64_t serial)
{
    uint64_t array = ruby_array_item(reader, reader->symbols, serial / SYMBOLS_AN_ARRAY);
    return ruby_text(reader, ruby_array_item(reader, array, serial % SYMBOLS_AN_ARRAY * 2), NAME_MAX_BYTES);
}

char *ruby_symbol_name(struct ruby_reader *reader, uint64_t value)
{
    struct ruby_object symbol;
    if ((uint8_t)value == STATIC_SYMBOL_TAG)
        return ruby_serial_name(reader, ruby_serial(value >> 8));
    return ruby_object_read(reader, value, &symbol) && symbol.type == T_SYMBOL
               ? ruby_text(reader, symbol.words[3], NAME_MAX_BYTES)
               : NULL;
}
