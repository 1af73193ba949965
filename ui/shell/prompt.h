// Readline, as both prompts use it: the user's inputrc, history that lasts, and completion.
#pragma once

// `before_names`, which may be NULL, is called when Tab is about to offer names.
void prompt_init(void (*before_names)(void));
// Adds a line to the history, and to its file.
void prompt_remember(const char *line);
// Forgets the line so far, and any search or key sequence that was under way.
void prompt_abandon_line(void);
