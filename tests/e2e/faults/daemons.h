/*
 * Every test starts with the fixture's connected ends, and may kill and start their daemons. Tests
 * assert what happens, and only print how long it took, for scripts/bench to judge.
 */
#pragma once

#include "../libmroce/fixture.h"

/* Unless it is running. Returns once it has given a client a QP. */
void start_daemon(const struct end *end);

/* Returns at once, with the time. */
uint64_t signal_daemon(const struct end *end, int number);

/* Returns once every thread has stopped. */
void freeze_daemon(const struct end *end);

void await_daemon_end(const struct end *end);

/* Gives the end a new context, region, CQ and QP. */
void renew_end(struct end *end);

/* Kills it, starts another, and renews the end. */
void restart_daemon(struct end *end);

/* Runs $name, which must succeed. */
void run_command(const char *name);

/* Makes every link drop all, or carry again. */
void silence_links(bool are_silent);

void print_time(const char *name, uint64_t time);

/* $name, as a number. */
uint32_t number_from(const char *name);
