// Which Debian or Ubuntu package would supply a file's debug symbols.
#pragma once

// A new string, or NULL if dpkg does not know the file.
char *package_with_debug_files(const char *path);
