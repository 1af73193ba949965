// Columns that several tables have, so that a key means the same in each. Arguments are further members.
#pragma once

#include "report/table.h"

// clang-format off
#define COLUMN(key_, title_, type_, ...) {.key = (key_), .title = (title_), .type = (type_), __VA_ARGS__}

// A process.
#define PID_COLUMN COLUMN("pid", "PID", COLUMN_ID, .help = "the process")
#define RSS_COLUMN COLUMN("rss_bytes", "RSS", COLUMN_BYTES, .help = "resident memory, without the agent's")
#define TRACING_COLUMN COLUMN("tracing", "TRACING", COLUMN_BOOL, .help = "whether the agent is counting")
#define ENDED_COLUMN COLUMN("ended", "ENDED", COLUMN_TEXT, .help = "how the process ended, if it has")
#define SAMPLE_AUTO_COLUMN COLUMN("sample_auto", "AUTO", COLUMN_BOOL, .help = "whether the sampling interval follows what tracing costs")
#define COMMAND_COLUMN COLUMN("command", "COMMAND", COLUMN_TEXT, .help = "its command line")

// A site, or the sum of some.
#define LIVE_BYTES_COLUMN(...) \
    COLUMN("live_bytes", "LIVE", COLUMN_BYTES, .help = "allocated and not yet freed", __VA_ARGS__)
#define LIVE_BLOCKS_COLUMN(...) \
    COLUMN("live_blocks", "BLOCKS", COLUMN_COUNT, .help = "blocks allocated and not yet freed", __VA_ARGS__)
#define SITE_PEAK_COLUMN(...) \
    COLUMN("peak_bytes", "PEAK", COLUMN_BYTES, .words = "peak", .help = "the most that the site has held", \
           __VA_ARGS__)
#define AT_PEAK_COLUMN(...) \
    COLUMN("at_peak_bytes", "AT PEAK", COLUMN_BYTES, .words = "at_peak", \
           .help = "live bytes when the heap was at its highest", __VA_ARGS__)
#define SITE_ID_COLUMN COLUMN("id", "ID", COLUMN_ID, .help = "for `site ID`; it holds as long as the agent")
#define SITE_KIND_COLUMN COLUMN("kind", "KIND", COLUMN_TEXT, .help = "malloc; mmap for address space; managed for a JVM's objects")
#define ALLOCS_COLUMN(...) \
    COLUMN("allocs", "ALLOCS", COLUMN_COUNT, .words = "count allocations calls", __VA_ARGS__)
#define LOCATION_COLUMN(...) COLUMN("location", "LOCATION", COLUMN_LOCATION, .words = "name", __VA_ARGS__)
#define FRAMES_COLUMN \
    COLUMN("frames", "FRAMES", COLUMN_FRAMES, .detail = true, .help = "the stack, innermost first")

// The change since a mark.
#define LIVE_CHANGE_COLUMN \
    COLUMN("live_bytes", "CHANGE", COLUMN_CHANGE, .words = "live bytes size change", \
           .help = "the change in live bytes")
#define BEFORE_COLUMN COLUMN("before_bytes", "BEFORE", COLUMN_BYTES, .help = "live bytes at the mark")
#define AFTER_COLUMN COLUMN("after_bytes", "AFTER", COLUMN_BYTES, .help = "live bytes now")
#define TOTAL_CHANGE_COLUMN \
    COLUMN("total_bytes", "TOTAL", COLUMN_CHANGE, .help = "the change in bytes ever allocated")

// A verdict.
#define VERDICT_COLUMN \
    COLUMN("verdict", "VERDICT", COLUMN_TEXT, .help = "growing, steady, shrinking or unknown")
#define GROWTH_COLUMN(...) \
    COLUMN("growth_bytes_per_s", "GROWTH", COLUMN_RATE, .words = "growth rate", __VA_ARGS__)
#define NOW_COLUMN COLUMN("bytes", "NOW", COLUMN_BYTES, .words = "live size", .help = "its size now")
#define REASON_COLUMN COLUMN("reason", "WHY", COLUMN_TEXT, .help = "what the verdict leaves unsaid")

// A runtime's objects.
#define TYPE_COLUMN COLUMN("type", "TYPE", COLUMN_TEXT, .words = "name class", .help = "the type's name")
#define OBJECT_ALLOCS_COLUMN \
    COLUMN("total_count", "ALLOCS", COLUMN_COUNT, .words = "count", .help = "objects ever allocated")
#define OBJECT_TOTAL_COLUMN COLUMN("total_bytes", "TOTAL", COLUMN_BYTES, .help = "their bytes")
#define AVERAGE_SIZE_COLUMN(...) \
    COLUMN("avg_size_bytes", "AVG", COLUMN_BYTES, .words = "average size", __VA_ARGS__)
#define AVERAGE_AGE_COLUMN \
    COLUMN("avg_age_gcs", "AGE", COLUMN_REAL, \
           .help = "average collections survived, over live and dead objects")

// A mapping.
#define START_COLUMN COLUMN("start", "START", COLUMN_ADDRESS, .words = "address", .help = "where it begins")
#define MAPPING_SIZE_COLUMN COLUMN("size_bytes", "SIZE", COLUMN_BYTES, .help = "address space")
#define MAPPING_NAME_COLUMN \
    COLUMN("name", "NAME", COLUMN_TEXT, .words = "path file", .help = "the file, or what the kernel calls it")
// clang-format on
