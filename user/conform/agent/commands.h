/* What each verb does. README.md has their keys and answers. */
#pragma once

#include "session.h"

typedef void command(struct session *session, struct request *request);

command command_device, command_gids;
command command_destroy;
command command_pd, command_cq, command_srq, command_qp, command_tag;
command command_region, command_deregister;
command command_fill, command_check, command_write, command_read;
command command_modify, command_connect, command_query;
command command_send, command_recv;
command command_poll, command_event;
