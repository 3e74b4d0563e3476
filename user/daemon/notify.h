/* Telling a service manager how the daemon is, by the protocol of sd_notify(3). */
#pragma once

/* Does nothing without $NOTIFY_SOCKET. A failure is only logged. */
void notify_manager(const char *state);
