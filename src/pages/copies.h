// The accounts of copy-on-write: which faults were copies, and which copies came with no fault that we saw.
// A fault on a page that is present need not copy it: the page may be the zero page, or no longer shared, or
// protected for another reason. So each waits until pagemap shows what became of the page.
#pragma once

#include "base/map.h"
#include "pages/faults.h"
#include "pages/inventory.h"

struct code_address {
    uint64_t address; // as in a backtrace
    const struct module
        *module; // one of `copies.modules`, whose identity may be read from any thread; or NULL
};

struct copy_site {
    uint64_t bytes;
    bool cut;      // the stack went on
    bool complete; // it reached the thread's first function
    size_t depth;
    struct code_address frames[];
};

struct unattributed {
    char *mapping; // its name; untrusted
    uint64_t bytes;
};

typedef VEC(struct unattributed) unattributed_list;

// A fault that may turn out to be a copy.
struct suspect {
    uint64_t address, page_bytes, frame;
    uint64_t round, seen_ms;
    struct copy_site *site;
    bool was_shared; // or may have been
};

struct copies {
    const struct process *process;
    bool exact; // frame numbers tell a copy from a page that was simply no longer shared
    struct pagemap pagemap;
    struct modules modules; // its own, since it runs on a thread of its own
    struct unwinder *unwinder;
    uint64_t refreshed_ms;
    struct faults *faults; // NULL if perf is refused, and then `refusal` says why
    struct error refusal;

    struct inventory
        before; // the pages as they were; INVENTORY_STRUCK marks those that have had a fault since
    struct inventory *after;             // its successor, while that is being taken
    bool forked;                         // since `before`
    bool forked_lately;                  // since `after` was begun
    uint64_t kernel_faults, seen_faults; // the kernel's count at `before`; how many we have seen since
    uint64_t late_faults;                // unseen ones whose pages the last inventory may have missed
    VEC(struct suspect) suspects;
    uint64_t round, round_ms;

    struct map sites; // of struct copy_site
    unattributed_list unattributed;
};

// Deinit only after success.
bool copies_init(struct copies *copies, const struct process *process, struct error *err);
void copies_deinit(struct copies *copies);

// Takes the faults that have come, and judges those of the round before.
void copies_advance(struct copies *copies);
// Brings everything up to now, which takes an inventory. False once the process has gone.
bool copies_reconcile(struct copies *copies);
// Lets go of the perf events and the inventory. The figures stay.
void copies_finish(struct copies *copies);
