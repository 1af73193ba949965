#include "cli/options.h"
#include "jvm/jvm.h"
#include "subcommands/attach.h"

OPTION(jdwp_option, .name = "--jdwp", .argument = "[HOST:]PORT", .optional = true, .topic = OPTIONS_TRACING,
       .help = "browse a JVM through this JDWP listener, or the pid's own; with a port it needs no pid")
{
    attach_offer_remote(jvm_attach_remote);
    return jvm_choose_jdwp(value, err);
}
