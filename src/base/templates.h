// C++ and Rust names without their template arguments.
#pragma once

// A new string in which each list of arguments that is nested in `levels` others, or more, is "<>". Any other
// angle bracket stays, as in "operator<", "<module>" and "a < b".
char *templates_drop(const char *text, unsigned levels);
// The same with as few dropped as lets printable text fit in `columns`, or with all.
char *templates_fit(const char *text, unsigned long columns);
