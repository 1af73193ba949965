// Prepares a statement at each line of its input, and never finalises one.
#include "../target.h"

#include <sqlite3.h>

NOINLINE static void prepare(sqlite3 *db)
{
    sqlite3_stmt *statement;
    CHECK(sqlite3_prepare_v2(db, "SELECT 1, 2 WHERE 3 < 4", -1, &statement, NULL) == SQLITE_OK); // @prepare
}

int main(void)
{
    sqlite3 *db;
    CHECK(sqlite3_open(":memory:", &db) == SQLITE_OK);
    ready();
    for (; next_command(); say("done"))
        for (int i = 0; i < 100; i++)
            prepare(db); // @main
}
