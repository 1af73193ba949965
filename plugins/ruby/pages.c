// Finding the pages of Ruby's heap. A page is aligned to its size, and begins with a pointer to a record that
// points back into it.
#include "base/progress.h"
#include "memory/space.h"
#include "ruby/ruby.h"

#define SLOT_BYTES 40 // the smallest; the others are multiples
#define SLOT_BYTES_MAX 640

enum {
    PAGE_SLOT_BYTES = 0,
    PAGE_SLOTS = 2,
    OLD_PAGE_SLOTS = 0, // this and the next up to 3.0
    OLD_PAGE_LINK = 40,
};

// Up to 3.0 a page can be a block from malloc, and in 2.7 it leaves room for the next one's header. A page
// that has been freed may still point at what was its record, but that is no longer in a list.
static bool read_old_page(const struct ruby_layout *layout, struct space *space, uint64_t record,
                          struct ruby_page *page)
{
    page->slot_bytes = SLOT_BYTES;
    page->slots = space_number(space, record + OLD_PAGE_SLOTS, 2);
    uint64_t room = layout->version == 27 ? SLOT_BYTES : 0;
    return page->first && page->first % 8 == 0 && page->first <= SLOT_BYTES &&
           page->slots == (layout->page_bytes - room - page->first) / SLOT_BYTES &&
           space_word(space, space_word(space, record + OLD_PAGE_LINK) + WORD) == record + OLD_PAGE_LINK;
}

bool ruby_page_read(const struct ruby_layout *layout, struct space *space, struct ruby_page *page)
{
    uint64_t record = space_word(space, page->address);
    page->first = space_word(space, record + layout->page_first_slot) - page->address;
    if (layout->version <= 30)
        return read_old_page(layout, space, record, page);
    page->slot_bytes = space_number(space, record + PAGE_SLOT_BYTES, 2);
    if (!page->slot_bytes || page->slot_bytes % SLOT_BYTES || page->slot_bytes > SLOT_BYTES_MAX)
        return false;
    page->slots = space_number(space, record + PAGE_SLOTS, 2);
    return page->first && page->first % 8 == 0 && page->first <= 2 * page->slot_bytes &&
           page->slots == (layout->page_bytes - page->first) / page->slot_bytes &&
           maps_find(&space->smaps.maps, page->address + layout->page_bytes - 1);
}

void ruby_pages_each(const struct ruby_layout *layout, struct space *space, ruby_page_visitor *visit,
                     void *context)
{
    const struct maps *maps = &space->smaps.maps;
    vec_each (mapping, &maps->list) {
        scoped_vec page_runs runs = {0};
        if (mapping->writable && !mapping->inode &&
            progress_step("reading Ruby's heap", (uint64_t)(mapping - maps->list.items), maps->list.count))
            memory_runs(space->memory, (struct range){mapping->start, mapping->end}, &runs);
        vec_each (run, &runs) {
            space->missed_swap |= run->kind == RUN_SWAPPED;
            struct ruby_page page = {.address = round_up(run->start, layout->page_bytes)};
            for (; run->kind == RUN_RESIDENT && page.address < run->end && !progress_cancelled();
                 page.address += layout->page_bytes)
                if (ruby_page_read(layout, space, &page))
                    visit(context, &page);
        }
    }
}

struct listing {
    range_list *ranges;
    uint64_t page_bytes;
};

static void list_page(void *context, const struct ruby_page *page)
{
    const struct listing *listing = context;
    ranges_append(listing->ranges, (struct range){page->address, page->address + listing->page_bytes});
}

void ruby_find_pages(struct space *space, range_list *ranges)
{
    struct ruby ruby;
    if (ruby_recognise(space->modules, &ruby, ERROR_LOGGED))
        ruby_pages_each(ruby.layout, space, list_page, &(struct listing){ranges, ruby.layout->page_bytes});
}
