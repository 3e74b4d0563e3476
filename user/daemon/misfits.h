/* QPs whose packets have become too long for their links. A QP's MTU cannot change. */
#pragma once

struct daemon;

/* Fails those that have no pair of ports left to go on with. The paths must be up to date. */
void misfits_fail(struct daemon *daemon);
