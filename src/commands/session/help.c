#include "report/command.h"

static const struct column columns[] = {
    {.key = "name", .title = "NAME", .type = COLUMN_TEXT, .help = "a command, or one of its columns"},
    {.key = "help", .title = "MEANING", .type = COLUMN_TEXT, .help = "what it does or shows"},
};

static void add_command(struct table *table, const struct command *command)
{
    TABLE_ROW(table,
              TEXT(table_text(table, "%s%s%s", command->name, command->arguments ? " " : "",
                              command->arguments ?: "")),
              TEXT(command->help));
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    table->full = true;
    if (!request->arg_count) {
        scoped_vec command_list all = {0};
        commands_list(&all);
        vec_each (command, &all)
            add_command(table, *command);
        table_note(table,
                   "reports take a number or `all`, `by COLUMN`, `reversed`, `matching TEXT` and `full`; "
                   "`help COMMAND` lists a report's columns");
        return true;
    }
    size_t used = 0;
    const struct command *command = command_find(request->args, request->arg_count, &used, err);
    if (!command)
        return false;
    add_command(table, command);
    for (size_t i = 0; i < command->column_count; i++)
        TABLE_ROW(table, TEXT(command->columns[i].key), TEXT(command->columns[i].help));
    return true;
}

static const struct command help = {
    .name = "help",
    .arguments = "[COMMAND]",
    .help = "the commands, or one command's columns",
    .topic = TOPIC_SESSION,
    .flags = LOCAL | ONCE,
    .max_args = 2,
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, help);
