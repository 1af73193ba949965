// Loads interpreters as a plugin host does. "load PATH" loads a library and "unload" unloads the latest.
// "python CODE", "ruby CODE" and "perl CODE" run a line, after starting that interpreter if need be. "native"
// keeps 123,456 bytes.
#include "target.h"

#include <dlfcn.h>

static void *library; // the latest

static void *function(const char *name)
{
    void *found = dlsym(library, name);
    CHECK(found);
    return found;
}

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void run_python(const char *code)
{
    ((void (*)(int))function("Py_InitializeEx"))(0);
    CHECK(((int (*)(const char *))function("PyRun_SimpleString"))(code) == 0);
}

static void run_ruby(const char *code, void *stack_top)
{
    ((void (*)(void *))function("ruby_init_stack"))(stack_top);
    ((void (*)(void))function("ruby_init"))();
    ((uintptr_t(*)(const char *))function("rb_eval_string"))(code);
}

static void *perl;

static void run_perl(const char *code)
{
    if (!perl) {
        static char *arguments[] = {"", "-e", "0", NULL};
        perl = ((void *(*)(void))function("perl_alloc"))();
        ((void (*)(void *))function("perl_construct"))(perl);
        CHECK(((int (*)(void *, void *, int, char **, char **))function("perl_parse"))(perl, NULL, 3,
                                                                                       arguments, NULL) == 0);
    }
    ((void *(*)(void *, const char *, int))function("Perl_eval_pv"))(perl, code, 1);
}

int main(void)
{
    int stack_top;
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        const char *rest = command + strcspn(command, " ") + 1;
        if (starts(command, "load ")) {
            CHECK((library = dlopen(rest, RTLD_NOW | RTLD_GLOBAL)));
        } else if (is(command, "unload")) {
            CHECK(dlclose(library) == 0);
            perl = NULL;
        } else if (starts(command, "python ")) {
            run_python(rest);
        } else if (starts(command, "ruby ")) {
            run_ruby(rest, &stack_top);
        } else if (starts(command, "perl ")) {
            run_perl(rest);
        } else {
            keep(malloc(123456)); // @native
        }
    }
    _exit(0);
}
