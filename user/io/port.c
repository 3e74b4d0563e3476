#include "io/port.h"

#include <stdlib.h>

#include "base/error.h"

int port_split(struct port *port, uint32_t count, uint32_t dealt, uint32_t first)
{
	if (count == 1)
		return 0;
	port->shares = calloc(count - 1, sizeof(*port->shares));
	if (!port->shares)
		return FAIL(ENOMEM, "out of memory");
	port->share_count = count;
	port->dealt_count = dealt;
	port->first_share = first % dealt;
	for (uint32_t i = 1; i < count; i++) {
		struct port *share = port_share(port, i);

		*share = (struct port){.max_frame = port->max_frame,
				       .flush_at = NEVER,
				       .way_count = port->way_count};

		int error = port->backend->open_share(port, share);

		if (error)
			return error;
		share->backend = port->backend;
	}
	return 0;
}

void port_close(struct port *port)
{
	for (uint32_t i = 1; i < port->share_count; i++) {
		struct port *share = port_share(port, i);

		if (port_is_open(share) && share->backend->close_share)
			share->backend->close_share(share);
	}
	free(port->shares);
	if (port_is_open(port))
		port->backend->close(port);
	*port = (struct port){0};
}
