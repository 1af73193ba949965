// Big-endian bytes, written or read in order. A read past the end gives zeros, and it or a failed allocation
// sets `bad` for good, so that one check at the end is enough. The agent uses this too: nothing here aborts.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Zero-initialised, it is empty.
struct packet {
    uint8_t *bytes;
    size_t size, capacity;
    size_t position; // of the next read
    bool bad;
};

void packet_deinit(struct packet *packet);
#define scoped_packet __attribute__((cleanup(packet_deinit)))

// Room for `size` more bytes at the end, which the caller adds to `packet->size` once filled; or NULL.
uint8_t *packet_reserve(struct packet *packet, size_t size);
void packet_put(struct packet *packet, uint64_t number, unsigned width);
void packet_put_bytes(struct packet *packet, const void *bytes, size_t size);
// Seven bits a byte, the lowest first.
void packet_put_varint(struct packet *packet, uint64_t number);
// NULL is written as "".
void packet_put_text(struct packet *packet, const char *text);
// `code` is the command, or in a reply the status.
void packet_put_message(struct packet *packet, uint32_t serial, uint8_t flags, uint16_t code,
                        const struct packet *body);

uint64_t packet_get(struct packet *packet, unsigned width);
uint64_t packet_get_varint(struct packet *packet);
// A u32 count of items with at least `item_bytes` each; 0 if the rest of the packet cannot hold them.
size_t packet_get_count(struct packet *packet, size_t item_bytes);
// A new string, or NULL.
char *packet_get_text(struct packet *packet);

// The bytes of a value whose type has this letter: 8 for any kind of object, 0 if there is no such type.
unsigned value_width(char letter);
bool value_is_object(char letter);
