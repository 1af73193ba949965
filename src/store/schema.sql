-- A meminspect recording, format version 1. doc/recordings.md explains it. NULL is unknown.
PRAGMA application_id = 1296387401; -- "MEMI"
PRAGMA user_version = 1;

CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE moment (id INTEGER PRIMARY KEY, time_ms INTEGER, elapsed_ms INTEGER, tick INTEGER);
CREATE TABLE process (id INTEGER PRIMARY KEY, pid INTEGER, command TEXT, allocator TEXT, runtime TEXT, refusal TEXT);

CREATE TABLE frame (id INTEGER PRIMARY KEY, function TEXT, file TEXT, line INTEGER, module TEXT,
    address INTEGER, module_offset INTEGER, inlined INTEGER, wrapper INTEGER, script INTEGER, build_id TEXT);
CREATE TABLE stack (id INTEGER PRIMARY KEY, location TEXT);
CREATE TABLE stack_frame (stack INTEGER, depth INTEGER, frame INTEGER, PRIMARY KEY (stack, depth)) WITHOUT ROWID;
CREATE TABLE site (process INTEGER, id INTEGER, stack INTEGER, PRIMARY KEY (process, id)) WITHOUT ROWID;
CREATE TABLE type (id INTEGER PRIMARY KEY, name TEXT, language TEXT);
CREATE TABLE backtrace (id INTEGER PRIMARY KEY, type TEXT, stack INTEGER);

-- The rest is in the order of time.
CREATE TABLE sample (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, time_ms INTEGER, elapsed_ms INTEGER,
    last INTEGER, ended TEXT,
    rss_bytes INTEGER, vsz_bytes INTEGER, limit_bytes INTEGER, headroom_bytes INTEGER, cgroup INTEGER,
    counted INTEGER, tracing INTEGER, bt INTEGER, sample_bytes INTEGER, agent_bytes INTEGER, pause_us INTEGER,
    live_bytes INTEGER, live_blocks INTEGER, peak_bytes INTEGER, total_bytes INTEGER, allocs INTEGER, frees INTEGER,
    mmap_bytes INTEGER, dropped INTEGER, estimated INTEGER, resets INTEGER, sites BLOB);
CREATE TABLE heap_sample (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER,
    heap_bytes INTEGER, used_bytes INTEGER, allocated_bytes INTEGER, allocated_objects INTEGER,
    collections INTEGER, resizes INTEGER, bt INTEGER, sample_bytes INTEGER);
CREATE TABLE heap_event (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, event TEXT, time_ms INTEGER,
    detail TEXT, before_bytes INTEGER, after_bytes INTEGER, before_objects INTEGER, after_objects INTEGER,
    heap_bytes INTEGER, live_bytes INTEGER, pause_us INTEGER);
CREATE TABLE reclaim_sample (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, older_frees INTEGER,
    collector INTEGER, collections INTEGER, collection_due INTEGER, old_collections INTEGER, floor_bytes INTEGER,
    used_bytes INTEGER, committed_bytes INTEGER, limit_bytes INTEGER, growth_percent INTEGER);
CREATE TABLE doubt_sample (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, shortages INTEGER, doubt INTEGER,
    doubted_bytes INTEGER);
CREATE TABLE cost_sample (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, sample_auto INTEGER,
    longest_sample_bytes INTEGER, cost_ppm INTEGER, exact_cost_ppm INTEGER);
CREATE TABLE census (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, part TEXT, time_ms INTEGER,
    estimated INTEGER, incomplete INTEGER, notes TEXT, changes BLOB);
CREATE TABLE holder (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, holder_id INTEGER, depth INTEGER, kind TEXT,
    holder TEXT, type TEXT, path TEXT, retained_bytes INTEGER, retained_count INTEGER, example INTEGER, contents TEXT,
    sites TEXT, guessed_bytes INTEGER);
CREATE TABLE mark (id INTEGER PRIMARY KEY, moment INTEGER, process INTEGER, name TEXT);
