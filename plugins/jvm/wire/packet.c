#include "jvm/wire/packet.h"

#include "jvm/wire/protocol.h"

#include <stdlib.h>
#include <string.h>

#define VARINT_BYTES_MAX 10

void packet_deinit(struct packet *packet)
{
    free(packet->bytes);
    *packet = (struct packet){0};
}

uint8_t *packet_reserve(struct packet *packet, size_t size)
{
    if (!packet->bad && packet->capacity - packet->size <= size) {
        size_t capacity = 2 * packet->size + size + 64;
        uint8_t *larger = realloc(packet->bytes, capacity);
        packet->bad = !larger;
        if (larger) {
            packet->bytes = larger;
            packet->capacity = capacity;
        }
    }
    return packet->bad ? NULL : packet->bytes + packet->size;
}

void packet_put_bytes(struct packet *packet, const void *bytes, size_t size)
{
    uint8_t *room = size ? packet_reserve(packet, size) : NULL;
    if (room) {
        memcpy(room, bytes, size);
        packet->size += size;
    }
}

void packet_put(struct packet *packet, uint64_t number, unsigned width)
{
    uint64_t swapped = __builtin_bswap64(number);
    packet_put_bytes(packet, (const uint8_t *)&swapped + sizeof swapped - width, width);
}

void packet_put_varint(struct packet *packet, uint64_t number)
{
    uint8_t *next = packet_reserve(packet, VARINT_BYTES_MAX);
    if (!next)
        return;
    for (; number >= 0x80; number >>= 7)
        *next++ = (uint8_t)number | 0x80;
    *next++ = (uint8_t)number;
    packet->size = (size_t)(next - packet->bytes);
}

void packet_put_text(struct packet *packet, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    packet_put(packet, size, 4);
    packet_put_bytes(packet, text, size);
}

void packet_put_message(struct packet *packet, uint32_t serial, uint8_t flags, uint16_t code,
                        const struct packet *body)
{
    packet_put(packet, JDWP_HEADER_BYTES + body->size, 4);
    packet_put(packet, serial, 4);
    packet_put(packet, flags, 1);
    packet_put(packet, code, 2);
    packet_put_bytes(packet, body->bytes, body->size);
}

uint64_t packet_get(struct packet *packet, unsigned width)
{
    uint64_t number = 0;
    packet->bad |= packet->size - packet->position < width;
    while (!packet->bad && width--)
        number = number << 8 | packet->bytes[packet->position++];
    return number;
}

uint64_t packet_get_varint(struct packet *packet)
{
    uint64_t number = 0;
    for (unsigned i = 0; i < VARINT_BYTES_MAX && !packet->bad && packet->position < packet->size; i++) {
        uint8_t byte = packet->bytes[packet->position++];
        number |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80)
            return number;
    }
    packet->bad = true;
    return 0;
}

size_t packet_get_count(struct packet *packet, size_t item_bytes)
{
    size_t count = packet_get(packet, 4);
    packet->bad |= !item_bytes || count > (packet->size - packet->position) / item_bytes;
    return packet->bad ? 0 : count;
}

char *packet_get_text(struct packet *packet)
{
    size_t size = packet_get_count(packet, 1);
    char *text = packet->bad ? NULL : strndup((const char *)packet->bytes + packet->position, size);
    packet->position += size;
    packet->bad = !text;
    return text;
}

bool value_is_object(char letter)
{
    return letter && strchr("L[stglc", letter);
}

unsigned value_width(char letter)
{
    switch (letter) {
    case 'Z':
    case 'B':
        return 1;
    case 'C':
    case 'S':
        return 2;
    case 'I':
    case 'F':
        return 4;
    case 'J':
    case 'D':
        return 8;
    default:
        return value_is_object(letter) ? 8 : 0;
    }
}
