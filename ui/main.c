#include "cli/console.h"
#include "cli/options.h"

#include <locale.h>

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    console_init();
    SCOPED(options_deinit) struct options options;
    struct error err;
    if (options_parse(&options, argc, argv, &err))
        return options.subcommand->run(&options);
    int status = console_fail(&err);
    return options.subcommand && options.subcommand->usage_status ? options.subcommand->usage_status : status;
}
