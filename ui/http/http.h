// Serving an inspection over HTTP. `--listen` turns it on.
#pragma once

// Has the next inspection serve on DIRECTORY/PID.sock, for each of its processes.
void http_listen_in(const char *directory);
