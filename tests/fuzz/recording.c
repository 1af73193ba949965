// A recording, and every report on it. SQLite's own format is not ours to fuzz, so the input is the rows:
// a line is a table's name and values, separated by bars. An empty value is NULL, and #HEX a blob.
#include "fuzz.h"

#include "base/file.h"
#include "playback.h"

#include <sqlite3.h>

EMBED_FILE(fuzzed_schema, "src/store/schema.sql");

static void append_value(sqlite3_str *insert, const char *value)
{
    if (*value == '#')
        sqlite3_str_appendf(insert, "x%Q", value + 1);
    else
        sqlite3_str_appendf(insert, "%Q", *value ? value : NULL);
}

// SQLite refuses a line that does not fit its table.
static void insert_row(sqlite3 *db, char *line)
{
    sqlite3_str *insert = sqlite3_str_new(db);
    sqlite3_str_appendf(insert, "INSERT INTO \"%w\" VALUES (", strsep(&line, "|"));
    while (line) {
        append_value(insert, strsep(&line, "|"));
        sqlite3_str_appendall(insert, line ? "," : ")");
    }
    sqlite3_exec(db, sqlite3_str_value(insert), NULL, NULL, NULL);
    sqlite3_free(sqlite3_str_finish(insert));
}

static void write_recording(const char *folder, char *rows)
{
    sqlite3 *db = NULL;
    REQUIRE(sqlite3_open(":memory:", &db) == SQLITE_OK &&
            sqlite3_exec(db, "PRAGMA page_size = 512", NULL, NULL, NULL) == SQLITE_OK &&
            sqlite3_exec(db, fuzzed_schema, NULL, NULL, NULL) == SQLITE_OK);
    for (char *line; (line = strsep(&rows, "\n"));)
        insert_row(db, line);
    sqlite3_int64 size = 0;
    void *bytes = sqlite3_serialize(db, "main", &size, 0);
    fuzz_write(folder, "recording", bytes, (size_t)size);
    sqlite3_free(bytes);
    sqlite3_close(db);
}

HARNESS(recording)
{
    static const char *const reports[] = {
        "status",    "summary full", "summary sum", "sites full", "sites sum",   "site 1",  "trend full",
        "diff full", "types full",   "backtraces",  "diff types", "trend types", "history",
    };
    const char *folder = fuzz_folder("recording");
    scoped_free char *rows = input_text(&input), *path = xasprintf("%s/recording", folder);
    write_recording(folder, rows);
    SCOPED(playback_close) struct playback playback;
    if (!playback_open(&playback, path))
        return false;
    bool all = true;
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        all &= playback_run(&playback, reports[i]);
    playback_export(&playback);
    return all;
}
