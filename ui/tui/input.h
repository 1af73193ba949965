// The bottom line as a readline prompt. Readline edits; curses reads the keys and draws.
#pragma once

#include "tui/widgets/draw.h"

struct input_kind {
    const char *prompt;
    // One of these. A prompt for commands has history and completion; in the other, Up and Down stay
    // with the panel, and Esc empties the text.
    void (*command)(const char *line);
    void (*changed)(const char *text);
    void (*offer)(const char *matches); // with `command`: shows what Tab has found
};

void input_open(const struct input_kind *kind, const char *text);
void input_close(void);
bool input_is_open(void);
// False if the key is not for the prompt.
bool input_press(int key);
void input_draw(struct area area);
// After everything else has been drawn.
void input_place_cursor(void);
