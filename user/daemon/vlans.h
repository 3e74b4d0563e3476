/*
 * Ports that are VLAN devices, under XDP. A queue can have one AF_XDP socket and a NIC one program,
 * so those are the parent's, and a VLAN only borrows them. A parent that is no port itself is kept
 * after the ports, where FOR_EACH_LINK alone finds it.
 */
#pragma once

#include "daemon/interface.h"

/* Whether it is a VLAN, and the datapath XDP. */
bool vlans_borrows(const struct interface *interface);

/* Fails if XDP cannot serve this VLAN. The message has the cure, if there is one. */
int vlans_check(const struct interface *vlan);

/* Sets `parent`, and adds that to the daemon's links if it is new. */
int vlans_find_parent(struct interface *vlan);

/* Opens a port that stands for the parent's, and moves no frames itself. */
int vlans_open_port(struct interface *vlan);

/* Whether opening it again would give another result. */
bool vlans_is_outdated(const struct interface *vlan);

/* The name by which an operator knows a link: its own, or else that of a VLAN on it. */
const char *vlans_port_name(const struct interface *link);
