#include "store/recorder.h"

#include "analysis/latest_objects.h"
#include "analysis/marks.h"
#include "base/clock.h"
#include "base/progress.h"
#include "store/costs.h"
#include "store/database.h"
#include "store/doubts.h"
#include "store/heaps.h"
#include "store/reclaims.h"
#include "store/records.h"

#include <string.h>
#include <unistd.h>

#define WORD_BITS (8 * sizeof(uintptr_t))
#define CHECKPOINT_EVERY_MS 900 // so, at the default interval, with every tick

// What the file holds of one target.
struct written {
    int64_t id, moment;
    uint64_t identity; // a hash of its row in `process`
    int64_t fields[SAMPLE_FIELDS];
    bool ended;
    struct change_writer sites;
    struct map named_sites; // a bit for each id, by the word that it falls in
    struct map cut_stacks;  // their ids in `stack`, by address
    struct heap_state heap;
    struct reclaim_row reclaims;
    struct doubt_row doubts;
    struct cost_row costs;
    uint64_t marks;
};

static struct recorder {
    const char *path;
    char *own_path; // what `path` points at, if recorder_start() set it
    bool overwrite, created, stopped, in_transaction;
    struct sql sql;
    struct name_writer names;
    int64_t processes, moment;
    uint64_t began_ms, moment_ms, checkpoint_ms;
} recorder;

static void deinit_written(void *slot)
{
    struct written *written = slot;
    change_writer_deinit(&written->sites);
    map_deinit(&written->named_sites);
    map_deinit(&written->cut_stacks);
    heap_state_deinit(&written->heap);
}

static const struct slot_type written_slot = {.size = sizeof(struct written), .deinit = deinit_written};

void recorder_arm(const char *path, bool overwrite)
{
    recorder = (struct recorder){.path = path, .overwrite = overwrite};
}

bool recorder_is_armed(void)
{
    return recorder.path != NULL;
}

bool recorder_has_failed(void)
{
    return recorder.stopped;
}

static void write_identity(const struct target *target, struct written *written)
{
    const struct snapshot *snapshot = &target->snapshot;
    struct error_text refusal = error_text(&target->refusal);
    const char *texts[] = {snapshot->command ?: "", snapshot->allocator, snapshot->runtime, refusal.text};
    uint64_t identity = 0;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        identity = map_hash(identity, texts[i], strlen(texts[i]));
    if (identity != written->identity)
        SQL_INSERT(&recorder.sql, "INSERT OR REPLACE INTO process VALUES (?, ?, ?, ?, ?, ?)",
                   SQL_NUMBER(written->id), SQL_NUMBER(snapshot->pid), SQL_TEXT(texts[0]), SQL_TEXT(texts[1]),
                   SQL_TEXT(texts[2]), SQL_TEXT(texts[3]));
    written->identity = identity;
}

static int64_t write_stack(struct stack *stack)
{
    stack_borrow(stack);
    return names_write_stack(&recorder.names, &recorder.sql, stack_frames(stack), stack_location(stack));
}

// 0 for NULL.
static int64_t cut_stack_id(struct written *written, struct stack *cut)
{
    int64_t id = cut ? (intptr_t)map_get(&written->cut_stacks, (uintptr_t)cut) : 0;
    if (cut && !id && (id = write_stack(cut)))
        map_put(&written->cut_stacks, (uintptr_t)cut, (void *)(intptr_t)id);
    return id;
}

static void name_site(struct written *written, const struct site_stats *site)
{
    uintptr_t named = (uintptr_t)map_get(&written->named_sites, site->id / WORD_BITS),
              bit = 1UL << site->id % WORD_BITS;
    if (named & bit)
        return;
    int64_t stack = write_stack(site->stack);
    SQL_INSERT(&recorder.sql, "INSERT INTO site VALUES (?, ?, ?)", SQL_NUMBER(written->id),
               SQL_NUMBER(site->id), SQL_NUMBER(stack));
    map_put(&written->named_sites, site->id / WORD_BITS, (void *)(named | bit));
}

static byte_list encode_sites(struct target *target, struct written *written)
{
    struct trends *trends = trends_of(target);
    vec_each (site, stats_parts(&target->snapshot.stats)) {
        name_site(written, site);
        struct row row = site_pack(site, trends, cut_stack_id(written, site->cut));
        change_writer_add(&written->sites, &row);
    }
    return change_writer_finish(&written->sites);
}

static void write_sample(struct target *target, struct written *written, bool last)
{
    const struct snapshot *snapshot = &target->snapshot;
    scoped_vec byte_list changes = encode_sites(target, written);
    int64_t fields[SAMPLE_FIELDS];
    sample_pack(target, fields);
    if (written->moment && !last && !changes.count && written->ended == !!*snapshot->ended &&
        memcmp(fields, written->fields, sizeof fields) == 0)
        return;
    struct sql_value values[7 + SAMPLE_FIELDS] = {SQL_NUMBER(recorder.moment),
                                                  SQL_NUMBER(written->id),
                                                  SQL_NUMBER(snapshot->time_ms),
                                                  SQL_NUMBER(snapshot->elapsed_ms),
                                                  SQL_NUMBER(last),
                                                  SQL_TEXT(*snapshot->ended ? snapshot->ended : NULL),
                                                  SQL_NUMBER(changes.count)};
    for (size_t i = 0; i < SAMPLE_FIELDS; i++)
        values[7 + i] = SQL_NUMBER(written->fields[i] = fields[i]);
    written->ended = *snapshot->ended;
    int64_t id = sql_insert(
        &recorder.sql,
        "INSERT INTO sample (moment, process, time_ms, elapsed_ms, last, ended, sites, " SAMPLE_COLUMNS
        ") VALUES (?, ?, ?, ?, ?, ?, zeroblob(?), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
        "?, ?)",
        values, COUNT_OF(values));
    sql_fill_blob(&recorder.sql, "sample", "sites", id, SQL_BLOB(&changes));
}

// A mark is set right after a tick, so it belongs to the moment that was written before this one.
static void write_marks(struct target *target, struct written *written)
{
    vec_each (mark, marks_of(target)) {
        if (mark->serial > written->marks && written->moment)
            SQL_INSERT(&recorder.sql, "INSERT INTO mark VALUES (NULL, ?, ?, ?)", SQL_NUMBER(written->moment),
                       SQL_NUMBER(written->id), SQL_TEXT(mark->name));
        written->marks = MAX(written->marks, mark->serial);
    }
}

static void write_target(struct target *target, bool last)
{
    struct written *written = target_slot(target, &written_slot);
    written->id = written->id ?: ++recorder.processes;
    write_identity(target, written);
    write_marks(target, written);
    write_sample(target, written, last);
    reclaims_write(&recorder.sql, recorder.moment, written->id, &target->snapshot, &written->reclaims);
    doubts_write(&recorder.sql, recorder.moment, written->id, &target->snapshot.stats, &written->doubts);
    costs_write(&recorder.sql, recorder.moment, written->id, &target->snapshot.stats.sampling,
                &written->costs);
    heaps_write(&(struct heap_writing){&recorder.sql, &recorder.names, recorder.moment, written->id, last},
                &written->heap, objects_latest(target));
    written->moment = recorder.moment;
}

static void give_up(const char *message)
{
    progress_notice("%s", message);
    recorder.stopped = true;
}

static bool create(struct error *err)
{
    return recorder.created = database_create(&recorder.sql, recorder.path, recorder.overwrite, err);
}

// For a process with no new sample, a reader takes the time from the moments. An error of a millisecond there
// could add or drop a point of its trend, so a moment gets the exact time of `sampled` if that is fresh.
static uint64_t advance_clock(const struct target *sampled)
{
    bool fresh = sampled && target_can(sampled, TARGET_LIVE) && !*sampled->snapshot.ended;
    uint64_t now_ms = fresh ? sampled->began_ms + (uint64_t)sampled->snapshot.elapsed_ms : clock_now_ms();
    recorder.moment_ms = MAX(recorder.moment_ms, now_ms);
    recorder.began_ms = recorder.began_ms ?: recorder.moment_ms;
    return recorder.moment_ms - recorder.began_ms;
}

// False if nothing is being recorded. `sampled` may be NULL.
static bool begin_moment(bool tick, const struct target *sampled)
{
    struct error err;
    if (recorder.path && !recorder.created && !recorder.stopped && !create(&err))
        give_up(error_text(&err).text);
    if (!recorder.path || recorder.stopped)
        return false;
    if (!recorder.in_transaction)
        recorder.in_transaction = sql_script(&recorder.sql, "BEGIN");
    uint64_t elapsed_ms = advance_clock(sampled);
    recorder.moment = SQL_INSERT(&recorder.sql, "INSERT INTO moment VALUES (NULL, ?, ?, ?)",
                                 SQL_NUMBER(clock_wall_ms()), SQL_NUMBER(elapsed_ms), SQL_NUMBER(tick));
    return true;
}

static void commit(void)
{
    if (recorder.in_transaction)
        sql_script(&recorder.sql, "COMMIT");
    recorder.in_transaction = false;
    if (recorder.sql.failure) {
        scoped_free char *message =
            xasprintf("stopped recording to %s: %s; it holds all but the last interval", recorder.path,
                      recorder.sql.reason);
        give_up(message);
    } else if (clock_now_ms() - recorder.checkpoint_ms >= CHECKPOINT_EVERY_MS) {
        // So that the file is up to date even without its log. If this fails, the log still has everything.
        sqlite3_wal_checkpoint_v2(recorder.sql.db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
        recorder.checkpoint_ms = clock_now_ms();
    }
}

// An earlier recording is replaced only once there is something to put in its place.
static bool start(struct inspection *inspection, struct error *err)
{
    (void)inspection;
    return !recorder.path || (database_may_create(recorder.path, recorder.overwrite, err) &&
                              (access(recorder.path, F_OK) == 0 || create(err)));
}

static void added(struct target *target)
{
    if (!begin_moment(false, target))
        return;
    write_target(target, false);
    if (recorder.processes == 1)
        commit();
}

static void ticked(struct inspection *inspection)
{
    const struct target *first = inspection->targets.count ? inspection->targets.items[0] : NULL;
    // The last tick of an inspection that never had a target.
    if ((!recorder.processes && !first) || !begin_moment(true, first))
        return;
    vec_each (target, &inspection->targets)
        write_target(*target, false);
    commit();
}

static void stop(struct inspection *inspection)
{
    (void)inspection;
    if (recorder.created && !recorder.stopped)
        commit();
    database_finish(&recorder.sql);
    if (recorder.created && !recorder.processes)
        unlink(recorder.path);
    name_writer_deinit(&recorder.names);
    free(recorder.own_path);
    recorder_arm(NULL, false);
}

bool recorder_start(struct inspection *inspection, const char *path, bool overwrite, struct error *err)
{
    if (recorder.path)
        return error_set(err,
                         recorder.stopped ? "recording to %s has failed" : "it is already recording to %s",
                         recorder.path);
    overwrite |= recorder.overwrite;
    if (!database_may_create(path, overwrite, err))
        return !overwrite && access(path, F_OK) == 0 &&
               error_remedy(err, "add the word `overwrite` to replace it, or choose another name");
    recorder = (struct recorder){.own_path = xstrdup(path), .overwrite = overwrite};
    recorder.path = recorder.own_path;
    if (!create(err)) {
        stop(inspection);
        return false;
    }
    vec_each (target, &inspection->targets) {
        target_sample(*target);
        added(*target);
    }
    commit();
    return true;
}

const char *recorder_path(void)
{
    return recorder.stopped ? NULL : recorder.path;
}

static void leave(struct target *target)
{
    struct inspection *inspection = target->inspection;
    if (!begin_moment(false, target))
        return;
    trends_finish(target);
    write_target(target, true);
    if (inspection->left && target == inspection->targets.items[inspection->targets.count - 1])
        commit();
}

static const struct extension extension = {
    .stage = STAGE_RECORDING,
    .start = start,
    .added = added,
    .ticked = ticked,
    .leave = leave,
    .stop = stop,
};
REGISTER(extensions, extension);
