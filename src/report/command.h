// Commands: reports and controls. Batch mode, the prompt, the TUI's keys and the HTTP routes all run
// these, and help and completion come from their descriptors. To add one, write a file that REGISTERs it.
#pragma once

#include "inspection/inspection.h"
#include "report/query.h"

enum command_flag {
    NEEDS_COUNTS = 1 << 0,  // the agent's figures, from a process or a recording
    NEEDS_PROCESS = 1 << 1, // a running process whose memory we may read
    SUMS = 1 << 2,          // the word `sum` runs it on the agent's figures of all the processes, added up
    USES_COUNTS = 1 << 3,   // it shows the agent's figures where there are any
    CONTROLS = 1 << 4,      // it changes the target or the inspection
    PAUSES = 1 << 5,        // it stops threads of the target, or walks a heap
    LOCAL = 1 << 6,         // it blocks, ends the front end or touches our files: never for a remote client
    ONCE = 1 << 7,          // it runs once, on the first target, however many there are
    RECORD = 1 << 8,        // one row, shown as a line for each column
    SILENT = 1 << 9,        // only JSON prints its row
    OBJECTS_ONLY = 1 << 10, // it looks at the heap as it stands, and gains nothing from the agent
    NEEDS_MEMORY = 1 << 11, // as NEEDS_PROCESS, but a core file will do
    TAKES_ID = 1 << 12,     // its first word may be an ID that starts with 0x, which is then no query word
    OVER_TIME = 1 << 13,    // it is about what changes, so a core file will not do
    TAKES_TIME = 1 << 14,   // its first word is a time, and no query word, if it starts with a digit
    OWN_QUERY = 1 << 15,    // it filters and cuts its rows itself, and keeps their order
};

// `help` lists the commands in this order, and then by name.
enum command_topic {
    TOPIC_OVERVIEW,
    TOPIC_SITES,
    TOPIC_HEAP,
    TOPIC_OBJECTS,
    TOPIC_PAGES,
    TOPIC_CONTROLS,
    TOPIC_SESSION,
};

struct request {
    struct inspection *inspection;
    struct target *target; // with a new snapshot; NULL only for a ONCE command with no target
    char *const *args;     // the words after the name
    size_t arg_count;
    size_t first_loose; // the arguments before this index are positional, and never keywords
    const struct query *query;
    bool chosen;   // the front end chose the target, and did not ask about all of them
    bool may_wait; // the command may poll the inspection
};

struct command {
    const char *name;      // one word, or two: "heap sizes"
    const char *arguments; // for help: "ID", "[NAME]"; NULL if it has none
    const char *help;
    enum command_topic topic;
    unsigned flags;
    // The first `min_args` words are its own. With `max_args` it takes no more than that and no query;
    // without, the rest are query words.
    size_t min_args, max_args;
    const char *keywords; // more words that it looks for itself, separated by spaces
    const char *numbered; // keywords that take the number after them, which is then no row limit
    const char *names;    // what its optional first argument may be; the query gives it as `name`
    const char *sort;     // the key of its default order; NULL keeps the rows as added
    const struct column *columns;
    size_t column_count;
    // Adds rows and notes to a table that has the columns above. The caller filters, sorts and cuts.
    bool (*run)(const struct request *request, struct table *table, struct error *err);
    // After it has run on every target, not on one that a front end chose. May be NULL.
    void (*after_all)(struct inspection *inspection);
};

REGISTRY(commands, struct command);

#define COLUMNS(array) .columns = (array), .column_count = COUNT_OF(array)

typedef VEC(const struct command *) command_list;

// All of them, in the order of help.
void commands_list(command_list *list);
// The command that the words start with; `*used` says how many of them name it. NULL and an error if none
// does.
const struct command *command_find(char *const *words, size_t count, size_t *used, struct error *err);

// The command that a line starts with, or NULL.
const struct command *command_of_line(const char *line);
// How many of the words after its name are its own, and no query words.
size_t command_own_words(const struct command *command, char *const *args, size_t count);
// What a query for the command can name.
struct vocabulary command_vocabulary(const struct command *command);

// The index in `args` of the first of `keywords` (separated by spaces) at or after `from`, or `arg_count`.
// Only a word in a keyword's position counts: not a positional argument, nor what follows `by` or `matching`.
size_t request_find(const struct request *request, size_t from, const char *keywords);
// Whether request_find() finds one.
bool request_has(const struct request *request, const char *keywords);

// Fails unless the target is live, has not ended and has not been left. `subject` is what needs that.
bool request_is_running(const struct request *request, const char *subject, struct error *err);

struct command_options {
    size_t default_limit; // rows, where the words name no number
    struct target *only;  // NULL for every target
    bool stale;           // use the snapshots as they are
    bool any_pause;       // the user has allowed it to pass --max-pause
    bool packed;          // the caller can read a packed table
};

// Fills `table`, which must be zero-initialised. After a failure too it has a `report` and a `pid`, and needs
// deinit.
bool command_run(struct inspection *inspection, char *const *words, size_t count,
                 struct command_options options, struct table *table, struct error *err);
// The same for a line. One with no words succeeds, and leaves `report` NULL.
bool command_run_line(struct inspection *inspection, const char *line, struct command_options options,
                      struct table *table, struct error *err);
