// What of ours is in a process: the work of this inspector, or of one that left or was killed at any step.
#pragma once

#include "agent/image.h"
#include "proc/maps.h"
#include "proc/memory.h"

enum piece_kind {
    PIECE_SPAN,
    PIECE_ISLAND,
    PIECE_REGION,
    PIECE_FAMILY,
    PIECE_CALL,
};

struct piece {
    enum piece_kind kind;
    uint64_t start, end;
    uint64_t offset; // in its memfd
};

typedef VEC(struct piece) piece_list;

// Our own memory in the target, by rising address. Every figure about the target leaves it out.
void pieces_find(const struct maps *maps, piece_list *pieces);
// The piece that holds `address`, or NULL.
const struct piece *pieces_at(const piece_list *pieces, uint64_t address);
const struct piece *pieces_of_kind(const piece_list *pieces, enum piece_kind kind);

struct presence {
    struct maps maps;
    piece_list pieces;
    uint64_t span; // 0 if there is none, and the rest is unset
    struct manifest *manifest;
    struct agent_settings settings;
    bool counting;
};

// Fails for an agent of another version. Deinit whatever it returns.
bool presence_read(struct presence *presence, const struct process *process, const struct memory *memory,
                   struct error *err);
void presence_deinit(struct presence *presence);
#define scoped_presence SCOPED(presence_deinit)
