// The screen: tabs of panels between a header and the bottom lines. All of it is for the screen's thread.
#pragma once

#include "base/units.h"
#include "tui/panels/panel.h"

struct key_group {
    const struct view_key *keys;
    size_t count;
    bool unhinted; // left out of the bottom line: these keys would only report an error
};

typedef VEC(struct key_group) key_groups;

// What the screen is there for: choosing a process, or inspecting one.
struct screen_mode {
    void (*update)(bool ticked);            // before each drawing
    void (*draw_header)(struct area *area); // takes its lines from the top
    void (*add_keys)(key_groups *groups);   // may be NULL
    void (*forget)(struct target *target);  // may be NULL
};

struct tab {
    const struct view *view;
    VEC(struct panel *) panels; // the view's, as far as they have been shown
    size_t current;
    struct area label; // as last drawn
};

struct screen {
    const struct screen_mode *mode;
    struct target *target; // only to name in jobs
    pid_t pid;
    bool saved; // the target's memory is, so no report pauses anything
    bool running, has_sites, has_scripts, has_managed_heap; // what is true of the target
    VEC(struct tab) tabs;                                   // by digit
    size_t current;
    VEC(struct panel *) trail; // opened on top of the tab's panel
    bool frozen, ending;
    bool controlled;                      // a control has run, which the mode has yet to follow
    uintptr_t wanted;                     // the address of the target to show
    char *wanted_command, *wanted_filter; // for tabs_show_command(), once that target is shown
    bool overview_due;                    // fetch the overview now, without waiting for a tick
    char *message;
    enum style message_style;
    uint64_t message_until_ms;
};

extern struct screen screen;

// Shown for a few seconds; a warning or a failure, until the next key.
void screen_say(enum style style, const char *format, ...) __attribute__((format(printf, 2, 3)));

struct short_text key_title(const struct view_key *key);

// loop.c
// On the inspection's thread; it returns when the user quits.
bool screen_run(struct inspection *inspection, const struct screen_mode *mode, struct error *err);

// tabs.c
bool screen_is_busy(void);
// The panel in front, or NULL.
struct panel *screen_panel(void);
// Makes these the tabs; those that stay keep their panels.
void tabs_set(const struct view *const *views, size_t count);
void tabs_show(size_t index);
void tabs_next_panel(int step);
// Of those that apply.
size_t tab_panel_count(const struct tab *tab);
void tabs_close_all(void);
// Has panels run their commands again: those that follow ticks, or after a control all that may.
void tabs_age(bool controlled);
void tabs_draw(struct area area);
// Puts a panel in front, and takes over `words`.
struct panel *screen_open(const struct panel_kind *kind, word_list *words);
// The same for any report, which is run once.
void screen_open_command(word_list *words);
// Shows the panel of a view that has this command, or else opens the command. `filter` may be NULL.
void tabs_show_command(const char *command, const char *filter);
// Clears the filter, or else closes the panel in front.
void screen_back(void);

// Splits a command, and fills in its {columns} from the draw context, which may be NULL. False if one is
// unknown.
bool screen_fill_words(const char *command, const struct draw_context *context, word_list *words);

// keys.c
void screen_press(int key);
// The keys that work now, in order of precedence.
void screen_keys(key_groups *groups);

// controls.c
// Runs a command, or `work` for `key`, on the core, and says what it did. Takes over `words`.
void control_send(word_list *words, const struct view_key *key);
// The same after the user has said yes to `text`.
void control_ask(word_list *words, const char *text);
// Every key comes here first, in case we have asked something. True if it said yes.
bool control_answer(int key);
// Core: runs a control, and gives a new string that says what it did.
char *control_run(struct target *target, const char *line);

// footer.c
// Takes its lines from the bottom.
void footer_draw(struct area *area);

// help.c
void help_open(void (*list_keys)(key_groups *groups));

// Turns to the target at this address, if it is still there.
static inline void screen_follow(uintptr_t target)
{
    screen.wanted = target;
    screen.overview_due = true;
}

// The same, and shows a command there.
static inline void screen_jump(uintptr_t target, const char *command, const char *filter)
{
    free(screen.wanted_command);
    free(screen.wanted_filter);
    screen.wanted_command = xstrdup(command);
    screen.wanted_filter = filter ? xstrdup(filter) : NULL;
    screen_follow(target);
}
