#include "tui/terminal.h"

#include "base/memory.h"
#include "cli/console.h"
#include "tui/terminfo.h"
#include "tui/widgets/draw.h"

#include <curses.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <termcap.h>
#include <termios.h>
#include <unistd.h>

#define ESCAPE_DELAY_MS 25
#define MOUSE_OFF "\033[?1006;1000l"

static const int signals[] = {SIGWINCH, SIGTSTP, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

static struct {
    SCREEN *screen;
    int wake;
    pthread_t core;
    struct termios modes;     // as we found them
    char reset_sequence[256]; // what undoes curses, for a signal handler to write
    size_t reset_size;
    struct sigaction before[COUNT_OF(signals)];
    atomic_bool resized, stop_asked, may_stop;
    sem_t continued;
} terminal;

static void on_signal(int signal);

static void handle(int signal, void (*handler)(int))
{
    sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER}, NULL);
}

static void die_of(int signal)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes);
    (void)!write(STDOUT_FILENO, terminal.reset_sequence, terminal.reset_size);
    handle(signal, SIG_DFL);
    raise(signal);
}

static void stop_here(void)
{
    handle(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    // After `bg` this stops us again, until `fg`. Were it left to the screen's next use of the terminal, the
    // core would have gone on, and might be holding the target by then.
    if (!console_signal())
        tcdrain(STDIN_FILENO);
    handle(SIGTSTP, on_signal);
    sem_post(&terminal.continued);
}

static void on_signal(int signal)
{
    int cause = errno;
    if (signal == SIGWINCH)
        terminal.resized = true;
    else if (signal != SIGTSTP)
        die_of(signal);
    else if (pthread_equal(pthread_self(), terminal.core) && atomic_exchange(&terminal.may_stop, false))
        stop_here();
    else
        terminal.stop_asked = true;
    eventfd_write(terminal.wake, 1);
    errno = cause;
}

static int add_to_reset_sequence(int byte)
{
    if (terminal.reset_size < sizeof terminal.reset_sequence)
        terminal.reset_sequence[terminal.reset_size++] = (char)byte;
    return byte;
}

static void prepare_reset_sequence(void)
{
    static const char *const capabilities[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    terminal.reset_size = 0;
    for (size_t i = 0; i < COUNT_OF(capabilities); i++)
        tputs(tigetstr(capabilities[i]) ?: "", 1, add_to_reset_sequence);
    tputs(has_mouse() ? MOUSE_OFF : "", 1, add_to_reset_sequence);
}

static void set_modes(void)
{
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    typeahead(-1);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);

    struct termios modes;
    if (tcgetattr(STDIN_FILENO, &modes) == 0) {
        modes.c_cc[VINTR] = _POSIX_VDISABLE; // Ctrl-C is a key, so that it can cancel without ending us
        // After a mouse event that it drops, curses reads again, even under nodelay().
        modes.c_cc[VMIN] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
        def_prog_mode();
    }
}

static void restore_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaction(signals[i], &terminal.before[i], NULL);
}

bool terminal_open(int wake, struct error *err)
{
    if (!isatty(STDOUT_FILENO) || tcgetattr(STDIN_FILENO, &terminal.modes) != 0)
        return error_usage(err, "the screen needs a terminal for its input and output") ||
               error_remedy(err, "use --batch");
    terminal.wake = wake;
    terminal.core = pthread_self();
    sem_init(&terminal.continued, 0, 0);
    for (size_t i = 0; i < COUNT_OF(signals); i++) // first, so that curses installs none of its own
        if (sigaction(signals[i], NULL, &terminal.before[i]) == 0 && terminal.before[i].sa_handler != SIG_IGN)
            handle(signals[i], on_signal);
    terminal.screen = terminfo_new_screen();
    if (!terminal.screen || !tigetstr("cup")) {
        terminal_close();
        return error_set(err, "cannot draw on a terminal of type '%s'", getenv("TERM") ?: "") ||
               error_remedy(err, "set TERM, or use --shell or --batch");
    }
    set_modes();
    prepare_reset_sequence();
    draw_init();
    return true;
}

void terminal_close(void)
{
    if (terminal.screen) {
        if (!isendwin())
            endwin();
        delscreen(TAKE(terminal.screen));
    }
    restore_signals();
}

// The core thread does the stopping. It blocks signals while it holds threads of the target, so we never
// sleep with those held.
static bool suspend(void)
{
    endwin();
    terminal.may_stop = true;
    pthread_kill(terminal.core, SIGTSTP);
    while (sem_wait(&terminal.continued) != 0)
        continue;
    pid_t owner = tcgetpgrp(STDIN_FILENO);
    if (owner > 0 && owner != getpgrp()) // woken only to end, as by `kill %1`
        return false;
    refresh();
    terminal.resized = true;
    return true;
}

bool terminal_serve(void)
{
    struct winsize size;
    if (atomic_exchange(&terminal.stop_asked, false) && !suspend())
        return false;
    if (atomic_exchange(&terminal.resized, false) && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 &&
        size.ws_row && size.ws_col) {
        resize_term(size.ws_row, size.ws_col);
        clearok(curscr, true);
    }
    return true;
}

long key_rows(int key, size_t page)
{
    switch (key) {
    case KEY_UP:
        return -1;
    case KEY_DOWN:
        return 1;
    case KEY_PPAGE:
        return -(long)page;
    case KEY_NPAGE:
        return (long)page;
    default:
        return key == KEY_HOME ? INT_MIN : key == KEY_END ? INT_MAX : 0;
    }
}
