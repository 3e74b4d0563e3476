/* Who could have written a file that the daemon is about to run. */
#pragma once

/*
 * Fails with -EPERM if the file at the absolute `path`, or a folder or link on the way to it, can
 * be changed by anyone but root, this process's user, and those who can replace this program.
 */
int writers_check(const char *path);
