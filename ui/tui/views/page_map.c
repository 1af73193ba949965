#include "tui/views/page_map.h"

#include "base/page.h"
#include "base/units.h"
#include "pages/picture.h"

// The last two measurements of a target, whichever panel took them.
struct measurements {
    struct sharing now, before;
};

struct page_map {
    pid_t with;
    bool exact;
    struct picture picture;
};

static const struct mark {
    const char *name, *unicode, *ascii;
    enum style style;
} marks[PAGE_STATES] = {
    [PAGE_SHARED] = {.name = "shared", .unicode = "█", .ascii = "#", .style = STYLE_GOOD},
    [PAGE_PRIVATE] = {.name = "private", .unicode = "▒", .ascii = "+", .style = STYLE_WARN},
    [PAGE_COPIED] = {.name = "just copied", .unicode = "*", .ascii = "*", .style = STYLE_BAD},
    [PAGE_SWAPPED] = {.name = "swapped", .unicode = "s", .ascii = "s", .style = STYLE_ACCENT},
    [PAGE_ZERO] = {.name = "zero", .unicode = "0", .ascii = "0", .style = STYLE_FAINT},
    [PAGE_ABSENT] = {.name = "absent", .unicode = "·", .ascii = ".", .style = STYLE_FAINT},
};

static void deinit_measurements(void *slot)
{
    struct measurements *measurements = slot;
    sharing_deinit(&measurements->now);
    sharing_deinit(&measurements->before);
}

static const struct slot_type measurements_slot = {.size = sizeof(struct measurements),
                                                   .deinit = deinit_measurements};

static struct measurements *measurements_of(struct target *target)
{
    return target_slot(target, &measurements_slot);
}

const struct sharing *page_map_measure(const struct fetch_context *fetch_context, pid_t with)
{
    struct measurements *measurements = measurements_of(fetch_context->target);
    struct sharing latest = {0};
    if (!target_is_running(fetch_context->target)) {
        error_set(fetch_context->err, "pid %d has ended, and its pages with it",
                  fetch_context->target->process.pid);
        return NULL;
    }
    if (!sharing_measure(&latest, &fetch_context->target->process, with, fetch_context->err)) {
        sharing_deinit(&latest);
        return NULL;
    }
    sharing_deinit(&measurements->before);
    *measurements = (struct measurements){.now = latest, .before = measurements->now};
    return &measurements->now;
}

bool page_map_applies(struct target *target)
{
    return target_can(target, TARGET_LIVE | TARGET_READABLE);
}

void *page_map_describe(const struct fetch_context *fetch_context)
{
    const struct measurements *measurements = measurements_of(fetch_context->target);
    uint64_t start = (uint64_t)cell_at(fetch_context->table, fetch_context->row, "start").number;
    const struct mapping *mapping = maps_find(&measurements->now.inventory.smaps.maps, start);
    if (!mapping)
        return NULL;
    struct page_map *map = xmalloc(sizeof *map);
    map->with = measurements->now.with;
    map->exact = measurements->now.inventory.exact;
    picture_take(&map->picture, &measurements->now, &measurements->before, mapping);
    return map;
}

static void draw_legend(struct area area, const struct page_map *map)
{
    struct pen pen = pen_at(area, 0);
    for (enum page_state state = 0; state < PAGE_STATES; state++) {
        const struct mark *mark = &marks[state];
        uint64_t bytes = map->picture.totals[state] * page_bytes();
        const char *name = state == PAGE_COPIED && !map->exact  ? "just unshared"
                           : state == PAGE_PRIVATE && map->with ? "unshared"
                                                                : mark->name;
        if (!bytes && state > PAGE_PRIVATE)
            continue;
        pen_print(&pen, mark->style, " %s", glyph(mark->unicode, mark->ascii));
        pen_print(&pen, STYLE_PLAIN, " %s %s ", name, format_size((double)bytes).text);
    }
}

void page_map_draw(struct area area, const struct draw_context *context)
{
    const struct page_map *map = context->detail;
    size_t width = (size_t)MAX(0, area.width - 2), room = width * (size_t)MAX(0, area.height - 2);
    if (!map || !room) {
        draw_pane(area, "pages");
        return;
    }
    const struct picture *picture = &map->picture;
    size_t step = howmany(picture->cell_count, room);
    scoped_free char *with = map->with ? xasprintf("pid %d", map->with) : xstrdup("anyone");
    scoped_free char *title =
        xasprintf("pages, %s to a mark; shared with %s",
                  format_size((double)(step * picture->pages_per_cell * page_bytes())).text, with);
    area = draw_pane(area, title);
    draw_legend(area_take_top(&area, 1), map);
    area_take_left(&area, 1);
    for (size_t cell = 0, line = 0; cell < picture->cell_count; line++) {
        struct pen pen = pen_at(area, (int)line);
        for (size_t column = 0; column < width && cell < picture->cell_count; column++, cell += step) {
            const struct mark *mark = &marks[picture_state(picture, cell, step)];
            pen_repeat(&pen, mark->style, 1, glyph(mark->unicode, mark->ascii));
        }
    }
}
