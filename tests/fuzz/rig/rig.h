/*
 * A real daemon on the UDP datapath, in a network namespace of its own. One thread does the work of
 * all of its threads. It lasts as long as the process, and each input must leave it as it was.
 */
#pragma once

#include "../support/input.h"
#include "daemon/daemon.h"

void rig_open(void);
void rig_begin(void);

/* After the clients have hung up: checks that the daemon has let go of everything. */
void rig_release(void);

/* The same for descriptors, once the target has closed its own. */
void rig_end(void);

struct daemon *rig_daemon(void);

/* A new connection to the daemon's Unix socket. */
int rig_connect(void);

/* Runs the daemon until it is idle, or for a bounded number of rounds if the engine stays busy. */
void rig_settle(void);

/* While they are held, the worker's jobs and the copies to ordinary memory do not end. */
void rig_hold(bool is_held);

step_fn step_wait, step_hold;
