#include "export/format.h"

void write_table(FILE *out, enum format format, const struct table *table)
{
    (format == FORMAT_JSON ? write_json : format == FORMAT_CSV ? write_csv : write_text)(out, table);
}

size_t format_default_limit(enum format format)
{
    return format == FORMAT_TEXT ? 25 : SIZE_MAX;
}
