// `meminspect checker PID`: the other end of the client library.
#include "base/text.h"
#include "cli/console.h"
#include "cli/options.h"
#include "client/protocol.h"
#include "pages/dump.h"
#include "report/command.h"

#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHECK_MS 200

struct server {
    struct process process;
    struct inspection inspection; // it gets its target with the first CHECKER_TRACK
    char *last_report;            // its path, or NULL
};

static void write_frame(FILE *out, const char *lead, const struct frame *frame)
{
    scoped_free char *place = frame->file     ? xasprintf("%s:%u", frame->file, frame->line)
                              : frame->module ? xasprintf("%s+0x%lx", frame->module, frame->offset)
                                              : xasprintf("0x%lx", frame->address);
    scoped_free char *raw = xasprintf("%-40s %s", frame->function ?: "??", place);
    scoped_free char *text = text_printable(raw);
    fprintf(out, "%12s  %s\n", lead, text);
}

static void write_row(FILE *out, int64_t bytes, struct stack *stack)
{
    scoped_free char *kilobytes = xasprintf("%ld", bytes / (int64_t)KIB);
    const struct frame *blamed = stack_blamed(stack);
    if (!blamed) {
        scoped_free char *text = text_printable(stack_location(stack));
        fprintf(out, "%12s  %s\n", kilobytes, text);
    }
    for (const struct frame *frame = blamed; frame && frame < stack->frames.items + stack->frames.count;
         frame++)
        write_frame(out, frame == blamed ? kilobytes : "", frame);
}

static bool run_command(struct server *server, const char *line, struct table *table, struct error *err)
{
    return command_run_line(&server->inspection, line, (struct command_options){.default_limit = QUERY_ALL},
                            table, err);
}

static bool write_report(struct server *server, const char *path, struct error *err)
{
    scoped_table struct table table = {0};
    if (!run_command(server, "cow", &table, err))
        return false;
    scoped_fclose FILE *out = fopen(path, "we");
    if (!out)
        return error_errno(err, "cannot write %s", path);
    fprintf(out, "%12s  %-40s %s\n", "#Touched(KB)", "func", "source:line");
    for (size_t i = 0; i < table_rows(&table); i++)
        write_row(out, table_row(&table, i)[table_column(&table, "copied_bytes")].number,
                  table_row(&table, i)[table_column(&table, "frames")].stack);
    vec_each (note, &table.notes)
        fprintf(out, "# %s\n", *note);
    return (fflush(out) == 0 && !ferror(out)) || error_errno(err, "cannot write %s", path);
}

static bool write_last_report(struct server *server, struct error *err)
{
    scoped_free char *path = TAKE(server->last_report);
    return !path || write_report(server, path, err);
}

static bool count_from_zero(struct server *server, struct error *err)
{
    scoped_table struct table table = {0};
    return (server->inspection.targets.count ||
            inspection_attach(&server->inspection, server->process.pid, err)) &&
           run_command(server, "cow start", &table, err);
}

static bool handle_request(struct server *server, char kind, const char *path, struct error *err)
{
    scoped_inventory struct inventory inventory = {0};
    switch (kind) {
    case CHECKER_DUMP:
        return dump_write(&inventory, &server->process, path, err);
    case CHECKER_TRACK:
        if (!write_last_report(server, err) || !count_from_zero(server, err))
            return false;
        server->last_report = xstrdup(path);
        return true;
    case CHECKER_REPORT:
        return write_report(server, path, err) && count_from_zero(server, err);
    case CHECKER_EXIT:
        return write_last_report(server, err);
    default:
        return error_set(err, "the client library is of another version than this meminspect");
    }
}

// False once the socket has been closed.
static bool serve_request(struct server *server)
{
    char request[PATH_MAX + 1];
    ssize_t length = recv(STDIN_FILENO, request, sizeof request - 1, 0);
    if (length <= 0)
        return false;
    request[length] = '\0';
    struct error err;
    if (!handle_request(server, request[0], request + 1, &err))
        console_fail(&err);
    return send(STDIN_FILENO, "", 1, MSG_NOSIGNAL) == 1;
}

static bool client_runs(const struct server *server)
{
    return server->inspection.targets.count ? inspection_is_running(&server->inspection)
                                            : !process_has_ended(&server->process);
}

// A daemon may close every descriptor, and still wants its report when it ends.
static void serve(struct server *server)
{
    struct pollfd fds[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                           {.fd = server->process.pidfd, .events = POLLIN}};
    while (client_runs(server) && (fds[0].fd >= 0 || server->last_report))
        if (poll(fds, COUNT_OF(fds), CHECK_MS) > 0 && fds[0].revents && !serve_request(server))
            fds[0].fd = -1;
}

static void server_deinit(struct server *server)
{
    inspection_deinit(&server->inspection);
    process_close(&server->process);
}

static int run(struct options *options)
{
    struct error err;
    int type = 0;
    getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (options->args.count != 2 || type != SOCK_SEQPACKET)
        return console_usage(
            "only libfork-sharing-checker runs `checker`; by hand, use `meminspect attach PID "
            "-e 'dump DIR'`");
    closefrom(STDERR_FILENO + 1); // the program's, which we must not hold open
    pid_t pid = 0;
    options->inspection.no_inject = true;
    SCOPED(server_deinit) struct server server = {.process = {.dir = -1, .pidfd = -1}};
    if (!inspection_init(&server.inspection, &options->inspection, &err) ||
        !parse_pid(options->args.items[1], &pid, &err) || !process_open(&server.process, pid, &err))
        return console_fail(&err);
    serve(&server);
    return write_last_report(&server, &err) ? EXIT_DONE : console_fail(&err);
}

static const struct subcommand checker = {
    .name = "checker",
    .arguments = "PID",
    .help = "work for libfork-sharing-checker, which starts it",
    .topic = SUBCOMMANDS_FOR_TOOLS,
    .run = run,
};
REGISTER(subcommands, checker);
