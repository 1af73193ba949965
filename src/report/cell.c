#include "report/table.h"

#include "base/text.h"
#include "base/units.h"

#include <inttypes.h>
#include <math.h>

bool cell_is_known(enum column_type type, union cell cell)
{
    return type < COLUMN_REAL   ? cell.number != UNKNOWN
           : type < COLUMN_TEXT ? isfinite(cell.real)
                                : cell.text != NULL;
}

static char *format_frames(struct stack *stack)
{
    scoped_free char *all = xstrdup("");
    stack_borrow(stack);
    vec_each (frame, stack_frames(stack)) {
        scoped_free char *one = frame_describe(frame);
        text_append(&all, "%s%s", *all ? " < " : "", one);
    }
    return text_printable(all);
}

// "size=64 blocks=10; size=128 blocks=2"
static char *format_nested(const struct table *table)
{
    char *all = xstrdup("");
    for (size_t i = 0; i < table->cells.count; i++) {
        const struct column *column = table->columns.items[i % table->columns.count];
        scoped_free char *one = cell_format(column->type, table->cells.items[i]);
        const char *separator = i % table->columns.count ? " " : "; ";
        text_append(&all, "%s%s=%s", i ? separator : "", column->key, one);
    }
    return all;
}

char *cell_format(enum column_type type, union cell cell)
{
    if (!cell_is_known(type, cell))
        return xstrdup("-");
    switch (type) {
    case COLUMN_ID:
        return xasprintf("%" PRId64, cell.number);
    case COLUMN_COUNT:
        return xstrdup(format_count(cell.number).text);
    case COLUMN_BYTES:
        return xstrdup(format_size((double)cell.number).text);
    case COLUMN_CHANGE:
        return xasprintf("%s%s", cell.number > 0 ? "+" : "", format_size((double)cell.number).text);
    case COLUMN_ADDRESS:
        return xasprintf("0x%" PRIx64, (uint64_t)cell.number);
    case COLUMN_TIME:
        return xstrdup(format_time(cell.number).text);
    case COLUMN_BOOL:
        return xstrdup(cell.number ? "yes" : "no");
    case COLUMN_REAL:
        return xasprintf("%.2f", cell.real);
    case COLUMN_MS:
        return xstrdup(format_duration(cell.real).text);
    case COLUMN_RATE:
        return fabs(cell.real) < 0.5
                   ? xstrdup("0")
                   : xasprintf("%s%s/s", cell.real > 0 ? "+" : "", format_size(cell.real).text);
    case COLUMN_PERCENT:
        return xasprintf("%.1f%%", cell.real);
    case COLUMN_TEXT:
        return text_printable(cell.text);
    case COLUMN_LOCATION:
        return text_printable(stack_location(cell.stack));
    case COLUMN_FRAMES:
        return format_frames(cell.stack);
    case COLUMN_TABLE:
        return format_nested(cell.table);
    }
    return xstrdup("");
}
