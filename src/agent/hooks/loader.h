// The loader's notice to debuggers.
#pragma once

// Updates the list of modules. If a new one has an allocator, holds the thread until the inspector has hooked
// it.
void loader_changed(void);
