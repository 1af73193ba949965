// A panel's rows, as the core hands them to the screen, and the user's place among them.
#pragma once

#include "tui/view.h"

// The command's result, from the core thread. Nothing changes it afterwards.
struct answer {
    struct table table;
    void *data;
};

// The answer's rows as the user wants them.
struct listing {
    struct table table;
    union cell *selected; // room for the screen's copy of one row
    uint32_t *identities; // one for each row
    struct map ready;     // by index, a `struct spark` for each row whose stacks are symbolized
};

struct spark {
    double values[SPARK_POINTS];
    size_t count;
};

// Where the user is.
struct place {
    size_t selected, top, height;
    uint64_t identity; // of the selected row
    bool pinned;       // the selection follows its row; until the user moves it, it stays on the first
};

// Each takes NULL too.
void answer_destroy(struct answer *answer, const struct panel_kind *kind);
void listing_destroy(struct listing *listing);
// For a map like a listing's `ready`.
void sparks_deinit(struct map *sparks);

// Finds the selected row again among those of a new listing, and keeps it on its line.
void place_follow(struct place *place, const struct listing *listing);
// Scrolls so that the selection is in view.
void place_settle(struct place *place, size_t rows);
