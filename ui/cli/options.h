// The command line. Options and subcommands REGISTER themselves, so a feature keeps its own beside its code.
#pragma once

#include "export/format.h"
#include "inspection/inspection.h"

// A command for batch mode, or a file of them.
struct script_item {
    bool is_file;
    const char *text;
};

struct options {
    const struct subcommand *subcommand;
    VEC(char *) args; // the subcommand's name, its words and its own flags, in order; a NULL follows them
    struct inspection_options inspection;
    VEC(struct script_item) script;
    bool batch;
    bool shows_progress; // in batch mode, if standard error is a terminal
    bool until_exit;     // with no commands given, batch mode waits for the process to end
    bool serves;         // clients may ask about the process at any time
    enum format format;
    const char *output;
    const struct frontend *frontend; // or NULL

    regex_t skip;
    char *skip_pattern;
};

// Help lists the options, and the subcommands, in these orders, and then by name.
enum option_topic {
    OPTIONS_OUTPUT,
    OPTIONS_TRACING,
    OPTIONS_SAFETY,
    OPTIONS_RECORDING,
    OPTIONS_SERVING,
    OPTIONS_HELP,
};

enum subcommand_topic {
    SUBCOMMANDS_INSPECTING,
    SUBCOMMANDS_UPKEEP,
    SUBCOMMANDS_HELP,
    SUBCOMMANDS_FOR_TOOLS,
};

struct option_kind {
    const char *name;     // "--bt", or "-e"
    const char *argument; // "N"; NULL if it takes none
    const char *help;
    enum option_topic topic;
    const char *only_for; // the one subcommand that takes it, or NULL
    // The argument may be left out: before `--` or another option, or at the end. `value` is NULL then.
    bool optional;
    bool (*take)(struct options *options, const char *value, struct error *err);
};

struct subcommand {
    const char *name; // "" for none
    const char *arguments;
    const char *help;
    enum subcommand_topic topic;
    // Its own short flags, as getopt spells them. They stay in `args`, and take precedence over the common
    // ones.
    const char *flags;
    bool takes_command; // its first word begins another program's command line, which is left alone
    int usage_status;   // for wrong usage, if that is not 2
    int (*run)(struct options *options); // gives the exit status
};

REGISTRY(option_kinds, struct option_kind);
REGISTRY(subcommands, struct subcommand);

// Defines and registers an option, and begins the body of its `take`.
#define OPTION(id, ...)                                                                   \
    static bool take_##id(struct options *options, const char *value, struct error *err); \
    static const struct option_kind id = {__VA_ARGS__, .take = take_##id};                \
    REGISTER(option_kinds, id);                                                           \
    static bool take_##id(__attribute__((unused)) struct options *options,                \
                          __attribute__((unused)) const char *value,                      \
                          __attribute__((unused)) struct error *err)

// Call options_deinit() even on failure.
bool options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_deinit(struct options *options);
// Makes `--sample auto` the default.
void options_prefer_auto_sampling(struct options *options);

// NULL, and an error that suggests another, if there is none of that name.
const struct subcommand *subcommand_find(const char *name, struct error *err);
const struct option_kind *option_find(const char *name, struct error *err);

bool parse_pid(const char *text, pid_t *pid, struct error *err);
// A pid, or a process's name.
bool parse_target(const char *text, pid_t *pid, struct error *err);
