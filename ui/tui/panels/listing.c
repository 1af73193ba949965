#include "tui/panels/listing.h"

void sparks_deinit(struct map *sparks)
{
    map_each (entry, sparks)
        free(entry->value);
    map_deinit(sparks);
}

void answer_destroy(struct answer *answer, const struct panel_kind *kind)
{
    if (!answer)
        return;
    if (answer->data)
        (kind->discard ?: free)(answer->data);
    table_deinit(&answer->table);
    free(answer);
}

void listing_destroy(struct listing *listing)
{
    if (!listing)
        return;
    table_deinit(&listing->table);
    sparks_deinit(&listing->ready);
    free(listing->selected);
    free(listing->identities);
    free(listing);
}

void place_settle(struct place *place, size_t rows)
{
    size_t height = MAX(1, place->height);
    place->selected = MIN(place->selected, rows - (rows > 0));
    place->top = MIN(MIN(place->top, place->selected), rows - MIN(rows, height));
    place->top = MAX(place->top, place->selected + 1 - MIN(place->selected + 1, height));
}

void place_follow(struct place *place, const struct listing *listing)
{
    size_t rows = table_rows(&listing->table), was = place->selected, line = was - place->top;
    size_t nearest = SIZE_MAX;
    for (size_t row = 0; place->pinned && row < rows; row++) {
        size_t distance = MAX(row, was) - MIN(row, was);
        if (listing->identities[row] == place->identity && distance < nearest) {
            nearest = distance;
            place->selected = row;
        }
    }
    place->top =
        place->selected < place->height && !place->top ? 0 : place->selected - MIN(place->selected, line);
    place_settle(place, rows);
    place->identity = rows ? listing->identities[place->selected] : 0;
}
