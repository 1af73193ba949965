#include "http/page.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>

#define URL_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~/"

EMBED_FILE(page_style, "ui/http/page.css");

static void write_escaped(FILE *out, const char *raw)
{
    scoped_free char *text = text_printable(raw ?: "");
    for (const char *letter = text; *letter; letter++)
        strchr("<>&\"'", *letter) ? fprintf(out, "&#%d;", *letter) : fputc(*letter, out);
}

static void write_encoded(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, strchr(URL_LETTERS, *text) ? "%c" : "%%%02X", (unsigned char)*text);
}

void page_print(struct exchange *exchange, const char *format, ...)
{
    FILE *out = exchange->body.file;
    va_list args;
    va_start(args, format);
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            fputc(*format, out);
        } else if (*format == 't' || *format == 'u') {
            (*format == 't' ? write_escaped : write_encoded)(out, va_arg(args, const char *));
        } else if (*format == 'd') {
            fprintf(out, "%d", va_arg(args, int));
        } else if (exchange->link_token) {
            fputs(*format == '?' ? "?token=" : "&amp;token=", out);
            write_encoded(out, exchange->link_token);
        }
    }
    va_end(args);
}

void page_command(struct exchange *exchange, const struct command *command)
{
    pid_t pid = exchange->target->snapshot.pid;
    scoped_free char *path = xstrdup(command->name);
    for (char *space; (space = strchr(path, ' '));)
        *space = '/';
    bool post = command_needs_post(command);
    if (!post && !command->min_args) {
        page_print(exchange, "<a href=\"/%d/%u%?\" title=\"%t\">%t</a>\n", pid, path, command->help,
                   command->name);
        return;
    }
    page_print(exchange, "<form method=%t action=\"/%d/%u%?\" title=\"%t\">", post ? "post" : "get", pid,
               path, command->help);
    if (!post && exchange->link_token)
        page_print(exchange, "<input type=hidden name=token value=\"%t\">", exchange->link_token);
    page_print(exchange, "<button>%t</button>", command->name);
    if (command->min_args)
        page_print(exchange, "<input name=q size=6 required placeholder=\"%t\">", command->arguments);
    page_print(exchange, "</form>\n");
}

static void write_navigation(struct exchange *exchange)
{
    const struct snapshot *snapshot = &exchange->target->snapshot;
    page_print(exchange, "<a href=\"/%d/%?\">%d</a> <code>%t</code></header>\n<nav>\n", snapshot->pid,
               snapshot->pid, snapshot->command);
    scoped_vec command_list all = {0};
    commands_list(&all);
    vec_each (command, &all)
        if (!((*command)->flags & LOCAL) && !command_needs_post(*command) && !(*command)->min_args)
            page_command(exchange, *command);
    page_print(exchange, "<a href=\"/%d/each/0%?\">each</a>\n", snapshot->pid);
    page_print(exchange, "<a href=\"/%d/export/flamegraph%?\">flame graph</a>\n</nav>\n", snapshot->pid);
}

void page_begin(struct exchange *exchange, unsigned status, const char *title)
{
    FILE *out = exchange_answer(exchange, status, MEDIA_HTML);
    page_print(exchange,
               "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
               "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
               "<title>%t - meminspect</title>\n",
               title);
    if (!exchange->post && exchange_parameter(exchange, "refresh"))
        fputs("<meta http-equiv=refresh content=5>\n", out);
    fprintf(out, "<style>\n%s</style>\n", page_style);
    page_print(exchange, "<header><a href=\"/%?\"><b>meminspect</b></a> ");
    if (exchange->target)
        write_navigation(exchange);
    else
        fputs("</header>\n", out);
    page_print(exchange, "<main>\n<h1>%t</h1>\n", title);
}

void page_end(struct exchange *exchange)
{
    page_print(exchange, "</main>\n</html>\n");
}
