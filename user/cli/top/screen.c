#include "cli/top/screen.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "cli/fields.h"
#include "cli/top/sampler.h"

#define TABLE_TOP 3
#define ESCAPE_KEY 27
#define ESCAPE_DELAY_MS 50
/* Beyond the interval, before a report counts as overdue. */
#define PATIENCE (5 * SECOND)

struct screen {
	int sampler;
	struct sample latest;
	json_t *earlier;
	uint64_t overdue_at;
	enum order order;
	struct table qps;
	uint32_t selected; /* a QP's number, since rows move; or zero for the first row */
	uint32_t opened;   /* the QP whose flows are shown, or zero */
	size_t first_qp;   /* on the screen */
	size_t first_flow;
	bool is_done;
};

static volatile sig_atomic_t ending_signal;

static void on_ending_signal(int number)
{
	ending_signal = number;
}

/* Not safe in a handler, but the process is lost anyway and the terminal need not be. */
static void on_crash(int number)
{
	endwin(); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
	raise(number);
}

/*
 * Sets `waiting` to the mask for the one place where signals are taken. Curses has its own handlers
 * for a resize and for ^Z.
 */
static void catch_signals(sigset_t *waiting)
{
	static const int ending[] = {SIGINT,  SIGTERM, SIGHUP,	SIGQUIT,
				     SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2};
	static const int crashing[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
	struct sigaction end = {.sa_handler = on_ending_signal};
	struct sigaction crash = {.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND};
	sigset_t deferred;

	sigemptyset(&deferred);
	sigaddset(&deferred, SIGWINCH);
	sigaddset(&deferred, SIGTSTP);
	for (size_t i = 0; i < ARRAY_LENGTH(ending); i++) {
		sigaddset(&deferred, ending[i]);
		sigaction(ending[i], &end, NULL);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(crashing); i++)
		sigaction(crashing[i], &crash, NULL);
	pthread_sigmask(SIG_BLOCK, &deferred, waiting);
}

static uint32_t number_in(const struct row *row)
{
	return (uint32_t)number_of(row->qp, "number");
}

/* The count of rows if it is not there. */
static size_t find_row(const struct table *qps, uint32_t number)
{
	size_t i = 0;

	while (i < qps->count && number_in(&qps->rows[i]) != number)
		i++;
	return i;
}

static size_t selected_row(const struct screen *screen)
{
	size_t found = find_row(&screen->qps, screen->selected);

	return found < screen->qps.count ? found : 0;
}

static void put_line(int y, const char *text, attr_t look)
{
	char line[LINE_BYTES];

	if (y >= LINES)
		return;
	escape_line(line, sizeof(line), text);
	attr_on(look, NULL);
	mvhline(y, 0, ' ' | look, COLS);
	mvaddnstr(y, 0, line, COLS);
	attr_off(look, NULL);
}

/* The rows that fit between a heading on line `top` and the last line. */
static size_t room_below(int top)
{
	return (size_t)MAX(LINES - top - 2, 1);
}

static void put_table(const struct table *table, int top, size_t first, size_t marked)
{
	put_line(top, table_heading(table, COLS).text, A_BOLD | A_UNDERLINE);
	for (size_t i = first; i < MIN(table->count, first + room_below(top)); i++)
		put_line(top + 1 + (int)(i - first), table_line(table, &table->rows[i], COLS).text,
			 i == marked ? A_REVERSE : A_NORMAL);
}

static size_t last_start(size_t count, size_t room)
{
	return count > room ? count - room : 0;
}

static void draw_qps(struct screen *screen)
{
	size_t room = room_below(TABLE_TOP);
	size_t selected = selected_row(screen);
	size_t first = MIN(screen->first_qp, last_start(screen->qps.count, room));

	screen->first_qp = MAX(MIN(first, selected), last_start(selected + 1, room));
	put_table(&screen->qps, TABLE_TOP, screen->first_qp, selected);
}

static void draw_flows(struct screen *screen)
{
	size_t found = find_row(&screen->qps, screen->opened);
	int top = TABLE_TOP + 3;

	if (found == screen->qps.count) {
		put_line(TABLE_TOP, "That QP has gone, or is not yours.", A_BOLD);
		return;
	}

	const struct row *qp = &screen->qps.rows[found];
	struct table flows = table_of_flows(qp, screen->order);

	put_line(TABLE_TOP, table_heading(&screen->qps, COLS).text, A_BOLD | A_UNDERLINE);
	put_line(TABLE_TOP + 1, table_line(&screen->qps, qp, COLS).text, A_NORMAL);
	screen->first_flow = MIN(screen->first_flow, last_start(flows.count, room_below(top)));
	put_table(&flows, top, screen->first_flow, SIZE_MAX);
	free(flows.rows);
}

static void draw(struct screen *screen)
{
	const json_t *report = screen->latest.report;
	char keys[LINE_BYTES];

	erase();
	put_line(0, report ? table_title(report).text : "Waiting for mroced", A_BOLD);
	if (clock_now() >= screen->overdue_at)
		put_line(1, "mroced does not answer; check that it is not stopped", A_BOLD);
	else
		put_line(1,
			 report ? table_totals(report, screen->earlier).text
				: screen->latest.problem,
			 A_NORMAL);
	if (report && screen->opened)
		draw_flows(screen);
	else if (report)
		draw_qps(screen);
	snprintf(keys, sizeof(keys), "q quit   s sort: %-6s   %s", order_names[screen->order],
		 screen->opened ? "up/down scroll   enter connections"
				: "up/down select   enter flows");
	put_line(LINES - 1, keys, A_REVERSE);
	refresh();
}

static void rebuild(struct screen *screen)
{
	free(screen->qps.rows);
	screen->qps = table_of_qps(screen->latest.report, screen->earlier, screen->order);
}

static size_t step(size_t from, long by, size_t count)
{
	return (size_t)MAX(MIN((long)from + by, (long)count - 1), 0);
}

static void move_by(struct screen *screen, long rows)
{
	const struct table *qps = &screen->qps;

	if (screen->opened)
		screen->first_flow = step(screen->first_flow, rows, INT32_MAX);
	else if (qps->count)
		screen->selected =
			number_in(&qps->rows[step(selected_row(screen), rows, qps->count)]);
}

static void show_flows(struct screen *screen, bool is_wanted)
{
	if (is_wanted == !!screen->opened || (is_wanted && !screen->qps.count))
		return;
	move_by(screen, 0);
	screen->opened = is_wanted ? screen->selected : 0;
	screen->first_flow = 0;
	screen->is_done |= write(screen->sampler, &screen->opened, sizeof(screen->opened)) < 0;
}

static void on_key(struct screen *screen, int key)
{
	long page = (long)room_below(TABLE_TOP + (screen->opened ? 3 : 0));

	if (key == 'q') {
		screen->is_done = true;
	} else if (key == 's') {
		screen->order = (screen->order + 1) % ORDERS;
		rebuild(screen);
	} else if (key == KEY_UP || key == 'k' || key == KEY_DOWN || key == 'j') {
		move_by(screen, key == KEY_UP || key == 'k' ? -1 : 1);
	} else if (key == KEY_PPAGE || key == KEY_NPAGE) {
		move_by(screen, key == KEY_PPAGE ? -page : page);
	} else if (key == KEY_HOME || key == KEY_END) {
		move_by(screen, key == KEY_HOME ? -INT32_MAX : INT32_MAX);
	} else if (key == '\n' || key == KEY_ENTER) {
		show_flows(screen, !screen->opened);
	} else if (key == KEY_RIGHT || key == KEY_LEFT || key == ESCAPE_KEY) {
		show_flows(screen, key == KEY_RIGHT);
	}
}

static void take_sample(struct screen *screen, uint64_t interval)
{
	struct sample sample;

	if (read(screen->sampler, &sample, sizeof(sample)) != sizeof(sample)) {
		screen->is_done = true;
		return;
	}
	json_decref(screen->earlier);
	screen->earlier = screen->latest.report;
	screen->latest = sample;
	screen->overdue_at = clock_now() + interval + PATIENCE;
	rebuild(screen);
}

static void follow(struct screen *screen, uint64_t interval, const sigset_t *waiting)
{
	struct pollfd sources[] = {{.fd = STDIN_FILENO, .events = POLLIN},
				   {.fd = screen->sampler, .events = POLLIN}};

	while (!screen->is_done && !ending_signal) {
		draw(screen);
		if (ppoll(sources, ARRAY_LENGTH(sources), &(struct timespec){.tv_sec = 1},
			  waiting) > 0) {
			screen->is_done |= !!(sources[0].revents & ~POLLIN);
			if (sources[1].revents)
				take_sample(screen, interval);
		}
		for (int key; !screen->is_done && (key = getch()) != ERR;)
			on_key(screen, key);
	}
}

int screen_run(uint64_t interval, enum order order, uint32_t qp)
{
	struct screen screen = {
		.order = order, .selected = qp, .opened = qp, .overdue_at = clock_now() + PATIENCE};
	sigset_t waiting;

	catch_signals(&waiting);
	screen.sampler = sampler_start(interval, qp);
	if (screen.sampler < 0)
		return screen.sampler;
	if (!newterm(NULL, stdout, stdin))
		return FAIL(ENOTTY, "this terminal's type is not known; set TERM, or use --batch");
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	follow(&screen, interval, &waiting);
	endwin();
	free(screen.qps.rows);
	json_decref(screen.earlier);
	json_decref(screen.latest.report);
	if (ending_signal) {
		signal(ending_signal, SIG_DFL);
		raise(ending_signal);
		pthread_sigmask(SIG_SETMASK, &waiting, NULL);
	}
	return 0;
}
