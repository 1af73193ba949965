#include "store/database.h"

#include "base/buffer.h"
#include "base/file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPLICATION_ID 0x4d454d49 // as in the schema
#define FORMAT_VERSION 1
#define SQLITE_MAGIC "SQLite format 3"
#define VALUE_BYTES_MAX (256 * MIB)

EMBED_FILE(schema, "src/store/schema.sql");

// SQLite gives names such as ":memory:" and "file:x?y" a meaning, so every path goes as an escaped URI.
static char *uri_of(const char *path, const char *parameters)
{
    struct buffer uri;
    FILE *out = buffer_open(&uri);
    fputs(*path == '/' ? "file:" : "file:./", out);
    for (; *path; path++)
        fprintf(out, "%%%02x", (unsigned char)*path);
    fputs(parameters, out);
    return buffer_finish(&uri);
}

bool database_may_create(const char *path, bool overwrite, struct error *err)
{
    struct stat status;
    scoped_free char *copy = xstrdup(path);
    bool exists = lstat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return error_set(err, "cannot record to %s, which is no regular file", path) ||
               error_remedy(err, "name a new file");
    if (exists && !overwrite)
        return error_set(err, "%s exists", path) ||
               error_remedy(err, "add --overwrite to replace it, or choose another name");
    return ((exists || errno == ENOENT) && access(dirname(copy), W_OK | X_OK) == 0) ||
           error_errno(err, "cannot record to %s", path);
}

static void remove_beside(const char *path, const char *suffix)
{
    scoped_free char *name = xasprintf("%s%s", path, suffix);
    unlink(name);
}

// For its owner alone: it gives away the layout of a running process's address space.
static bool create_empty(const char *path)
{
    scoped_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd >= 0;
}

bool database_create(struct sql *sql, const char *path, bool overwrite, struct error *err)
{
    *sql = (struct sql){0};
    if (overwrite)
        unlink(path);
    if (!create_empty(path))
        return error_errno(err, "cannot record to %s", path);
    remove_beside(path, "-wal");
    remove_beside(path, "-shm");
    scoped_free char *uri = uri_of(path, "");
    // Small pages waste less at the end of each sample. The log lets readers in while we write.
    // Rows are only appended, so a small cache is enough, and keeps our memory flat.
    if (sql_open(sql, uri, SQLITE_OPEN_READWRITE) &&
        sql_script(sql,
                   "PRAGMA page_size = 1024; PRAGMA cache_size = 64; PRAGMA synchronous = NORMAL; BEGIN") &&
        sql_script(sql, schema) &&
        sql_script(sql, "INSERT INTO about VALUES ('meminspect', '" VERSION
                        "'); COMMIT; PRAGMA journal_mode = WAL"))
        return true;
    sql_close(sql);
    unlink(path);
    return error_set(err, "cannot record to %s: %s", path, sql->reason);
}

void database_finish(struct sql *sql)
{
    if (sql->db) {
        int moved = 0; // then the log that has our name may be another recorder's
        sqlite3_file_control(sql->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
        sqlite3_wal_checkpoint_v2(sql->db, NULL, SQLITE_CHECKPOINT_FULL, NULL, NULL);
        sqlite3_busy_timeout(sql->db, 0); // a reader keeps the log alive, which does no harm
        if (!moved)
            sql_script(sql, "PRAGMA journal_mode = DELETE");
    }
    sql_close(sql);
}

bool database_damaged(const char *path, const char *what, struct error *err)
{
    return error_set(err, "%s is damaged or cut short (%s)", path, what) ||
           error_remedy(err, "copy it again, with any %s-wal beside it", path);
}

// The start of every SQLite file; numbers are big-endian.
struct header {
    char magic[16];
    uint16_t page_size;
    uint8_t versions_and_fractions[6];
    uint32_t changes, page_count, unused[7], user_version, vacuum, application_id;
};

_Static_assert(offsetof(struct header, application_id) == 68, "see SQLite's file format");

bool database_is_sqlite(const char *path)
{
    char start[sizeof SQLITE_MAGIC];
    scoped_close int fd = file_open_regular(path);
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
           !memcmp(start, SQLITE_MAGIC, sizeof start);
}

static bool check_header(const char *path, bool logged, struct error *err)
{
    scoped_close int fd = file_open_regular(path);
    struct header header = {0};
    struct stat status;
    if (fd < 0 && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(err, "%s is no regular file", path) ||
               error_remedy(err, "name a file that --record made");
    if (fd < 0 || fstat(fd, &status) != 0)
        return error_errno(err, "cannot read the recording %s", path);
    bool whole = read(fd, &header, sizeof header) == sizeof header;
    if (memcmp(header.magic, SQLITE_MAGIC, sizeof header.magic) != 0 ||
        (whole && (be32toh(header.application_id) != APPLICATION_ID || !header.user_version)))
        return error_set(err, "%s is not a meminspect recording", path) ||
               error_remedy(err, "make one with --record");
    if (whole && be32toh(header.user_version) > FORMAT_VERSION)
        return error_set(err, "%s has format version %u, and this meminspect reads version %d", path,
                         be32toh(header.user_version), FORMAT_VERSION) ||
               error_remedy(err, "use a newer meminspect");
    // While there is a log, it may hold the pages that the file lacks.
    if (!whole || (!logged && status.st_size < (off_t)be32toh(header.page_count) * be16toh(header.page_size)))
        return database_damaged(path, "its end is missing", err);
    return true;
}

// A file must not make us run its own SQL, or more of SQLite than a plain table needs.
static bool open_guarded(struct sql *sql, const char *path, const char *parameters)
{
    scoped_free char *uri = uri_of(path, parameters);
    if (!sql_open(sql, uri, SQLITE_OPEN_READONLY))
        return false;
    sqlite3_db_config(sql->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(sql->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(sql->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_drop_modules(sql->db, NULL);
    sqlite3_limit(sql->db, SQLITE_LIMIT_LENGTH, VALUE_BYTES_MAX);
    return sql_script(sql, "PRAGMA cell_size_check = ON; PRAGMA ignore_check_constraints = ON; "
                           "SELECT key FROM about LIMIT 1");
}

// Whether the first row that a query gives is "ok".
static bool says_ok(struct sql *sql, const char *text)
{
    sqlite3_stmt *query = sql_query(sql, text, NULL, 0);
    bool ok = sql_next(sql, query) && strcmp(sql_text(query, 0) ?: "", "ok") == 0;
    sqlite3_reset(query);
    return ok;
}

// A computed column, or a page that is reached twice, would let a small file yield data without end.
static bool check_structure(struct sql *sql, const char *path, struct error *err)
{
    const char *fault = NULL;
    if (!says_ok(sql, "SELECT 'ok' WHERE NOT EXISTS (SELECT 1 FROM sqlite_master AS object, "
                      "pragma_table_xinfo(object.name) WHERE object.type IS NOT 'view' AND "
                      "(hidden OR dflt_value IS NOT NULL))"))
        fault = "a column is computed, not stored";
    else if (!says_ok(sql, "PRAGMA quick_check(1)"))
        fault = "its pages do not agree";
    return !fault || database_damaged(path, sql->failure ? sql->reason : fault, err);
}

// SQLite opens these by itself, and would wait for ever on a pipe.
static bool check_companions(const char *path, struct error *err)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        scoped_free char *name = xasprintf("%s%s", path, suffixes[i]);
        struct stat status;
        if (stat(name, &status) == 0 && !S_ISREG(status.st_mode))
            return error_set(err, "%s is no regular file", name) ||
                   error_remedy(err, "move it away from the recording");
    }
    return true;
}

bool database_open(struct sql *sql, const char *path, struct error *err)
{
    *sql = (struct sql){0};
    scoped_free char *real = realpath(path, NULL);
    scoped_free char *log = xasprintf("%s-wal", real ?: path);
    struct stat status;
    bool logged = stat(log, &status) == 0 && status.st_size > 0;
    if (!check_header(path, logged, err) || !check_companions(real ?: path, err))
        return false;
    if (open_guarded(sql, path, ""))
        return check_structure(sql, path, err);
    // A copy of an unfinished recording asks for a log, which cannot be made in a read-only folder.
    bool no_room = sql->failure == SQLITE_CANTOPEN || sql->failure == SQLITE_READONLY;
    sql_close(sql);
    if (no_room && logged)
        return error_set(err, "cannot read %s with its log (%s)", path, sql->reason) ||
               error_remedy(err, "copy it and %s to a folder that you may write to", log);
    return no_room && open_guarded(sql, path, "?immutable=1") ? check_structure(sql, path, err)
                                                              : database_damaged(path, sql->reason, err);
}
