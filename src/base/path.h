// Paths inside another root, whose links must not lead out of it.
#pragma once

// An O_PATH descriptor for `path`, resolved as if the directory `root` were "/". -1 and errno on failure.
int path_open_in_root(int root, const char *path);

// Appends an item to an environment variable that, like PATH, holds a list with colons.
void environment_add(const char *name, const char *item);
