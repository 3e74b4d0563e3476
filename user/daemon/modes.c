#include "daemon/modes.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "core/datagram.h"
#include "daemon/daemon.h"
#include "io/xdp_port.h"
#include "io/xdp_size.h"

struct mode_names {
	const char *option;
	const char *fast;
	const char *slow;
	const char *subject;
};

static const struct mode_names xdp_names = {"--xdp-mode", "native", "generic", "XDP"};
static const struct mode_names af_xdp_names = {"--af-xdp-mode", "zero-copy", "copy", "AF_XDP"};

static int parse(const struct mode_names *names, const char *name, enum mode *mode)
{
	if (!strcmp(name, "auto"))
		*mode = MODE_AUTO;
	else if (!strcmp(name, names->fast))
		*mode = MODE_FAST;
	else if (!strcmp(name, names->slow))
		*mode = MODE_SLOW;
	else
		return FAIL(EINVAL, "%s takes auto, %s or %s, not '%s'", names->option, names->fast,
			    names->slow, name);
	return 0;
}

int modes_parse_xdp(const char *name, struct modes *modes)
{
	return parse(&xdp_names, name, &modes->xdp);
}

int modes_parse_af_xdp(const char *name, struct modes *modes)
{
	return parse(&af_xdp_names, name, &modes->af_xdp);
}

int modes_check(const struct modes *modes)
{
	if (modes->xdp == MODE_SLOW && modes->af_xdp == MODE_FAST)
		return FAIL(EINVAL,
			    "zero-copy needs native XDP; change --xdp-mode or --af-xdp-mode");
	return 0;
}

static bool demands_zero_copy(const struct modes *modes)
{
	return modes->af_xdp == MODE_FAST ||
	       (modes->is_strict && modes->af_xdp == MODE_AUTO && modes->xdp != MODE_SLOW);
}

static bool demands_native(const struct modes *modes)
{
	return modes->xdp == MODE_FAST || modes->af_xdp == MODE_FAST ||
	       (modes->is_strict && modes->xdp == MODE_AUTO);
}

static int refuse(const struct mode_names *names, const struct interface *interface,
		  const char *reason, const char *cure)
{
	return FAIL(EOPNOTSUPP, "%s cannot have %s %s: %s; %s%s%saccept that with %s %s",
		    interface->name, names->fast, names->subject, reason, *cure ? "run " : "", cure,
		    *cure ? ", or " : "", names->option, names->slow);
}

static int check_qp_mtu(const struct daemon *daemon, const struct interface *interface,
			const struct nic *nic)
{
	uint32_t wanted = MIN(datagram_largest_mtu(interface->link.mtu, 4),
			      (uint32_t)daemon->settings.max_mtu);
	uint32_t most = datagram_largest_mtu(XSK_MAX_LINEAR_FRAME - XSK_LINK_HEADER, 4);

	if (!daemon->datapath.modes.is_strict || nic->has_multi_buffer || wanted <= most)
		return 0;
	return FAIL(EOPNOTSUPP,
		    "%s cannot have a QP MTU of %u: AF_XDP has no multi-buffer before Linux 6.6; "
		    "use a newer kernel, or accept that with --set max_mtu=%u",
		    interface->name, wanted, most);
}

/* What is sure to be refused is refused before the NIC is disturbed. */
static int check_demands(const struct daemon *daemon, const struct interface *interface,
			 const struct nic *nic)
{
	struct forecast zero_copy = driver_forecast_zero_copy(nic, interface->link.mtu);

	if (!nic->has_af_xdp)
		return FAIL(EAFNOSUPPORT, "this process cannot open AF_XDP sockets; use a kernel "
					  "with CONFIG_XDP_SOCKETS, or --datapath udp");
	/* A driver that withholds XDP withholds zero-copy too, and has a better reason to give. */
	if (zero_copy.is_final && nic->features & NIC_XDP_BASIC &&
	    demands_zero_copy(&daemon->datapath.modes))
		return refuse(&af_xdp_names, interface, zero_copy.reason, zero_copy.cure);

	struct xsk_options least = xdp_size_options(nic, interface->link.mtu, false);
	int error = xdp_size_check(nic, &least);

	return error ? error : check_qp_mtu(daemon, interface, nic);
}

static int check_found(const struct modes *modes, struct interface *interface)
{
	struct attachment *attachment = &interface->attachment;

	snprintf(attachment->mode_reason, sizeof(attachment->mode_reason), "as it was attached");
	if (attachment->is_generic ? !demands_native(modes) : modes->xdp != MODE_SLOW)
		return 0;
	return FAIL(EBUSY,
		    "%s has mroce's program in %s mode; remove it with ip link set dev %s %s off, "
		    "or accept that with --xdp-mode %s",
		    interface->name, attachment->is_generic ? "generic" : "native", interface->name,
		    attachment->is_generic ? "xdpgeneric" : "xdp",
		    attachment->is_generic ? "generic" : "native");
}

/* Many drivers give their reasons only to the kernel's log, so the forecast's are added. */
static int try_native(const struct program *program, struct interface *interface,
		      const struct forecast *forecast)
{
	if (forecast->is_final)
		return FAIL(EOPNOTSUPP, "%s", forecast->reason);

	int error = program_attach(program, &interface->attachment, interface->name, false);

	if (!error || error == -EAGAIN)
		return error;
	if (*forecast->cure)
		return FAIL(-error, "%s, and the kernel says: %s", forecast->reason,
			    error_message());
	return FAIL(-error, "the kernel says: %s", error_message());
}

static int attach_own(const struct datapath *datapath, struct interface *interface,
		      const struct nic *nic)
{
	struct attachment *attachment = &interface->attachment;
	struct forecast forecast = driver_forecast_native(nic, interface->link.mtu);
	bool wants_generic = datapath->modes.xdp == MODE_SLOW;
	int error = wants_generic ? FAIL(ECANCELED, "--xdp-mode asked for it")
				  : try_native(&datapath->program, interface, &forecast);

	snprintf(attachment->mode_reason, sizeof(attachment->mode_reason), "%s",
		 error ? error_message() : "the driver supports it");
	if (!error || error == -EAGAIN)
		return error;
	if (demands_native(&datapath->modes))
		return refuse(&xdp_names, interface, attachment->mode_reason, forecast.cure);
	error = program_attach(&datapath->program, attachment, interface->name, true);
	if (!error || error == -EAGAIN)
		return error;
	return FAIL(-error, "cannot attach the XDP program to %s: %s; see: mroce doctor %s",
		    interface->name, error_message(), interface->name);
}

static int survey(struct interface *interface, struct nic *nic)
{
	int error = nic_survey(nic, interface->name, interface->index);

	interface->binding = (struct binding){nic->queues, interface->link.mtu, ""};
	return error;
}

int modes_attach(struct daemon *daemon, struct interface *interface)
{
	struct attachment *attachment = &interface->attachment;
	struct nic nic;

	if (attachment->ifindex)
		return 0;

	int error = survey(interface, &nic);

	error = error ? error
		      : program_look(&daemon->datapath.program, attachment, interface->name,
				     interface->index);
	error = error ? error : check_demands(daemon, interface, &nic);
	if (!error)
		error = attachment->found.id ? check_found(&daemon->datapath.modes, interface)
					     : attach_own(&daemon->datapath, interface, &nic);
	if (error)
		program_detach(&daemon->datapath.program, attachment);
	return error;
}

static int open_port(const struct daemon *daemon, struct interface *interface,
		     const struct nic *nic, bool is_zero_copy)
{
	struct xsk_polling polling = {daemon->settings.need_wakeup, daemon->settings.busy_poll};

	return xdp_port_open(&interface->port, nic, interface->link.mtu, is_zero_copy, polling);
}

/* Errors: -EOPNOTSUPP, with the reason alone as the message, if copy mode is worth a try. */
static int try_zero_copy(const struct daemon *daemon, struct interface *interface,
			 const struct nic *nic, const struct forecast *forecast)
{
	if (daemon->datapath.modes.af_xdp == MODE_SLOW)
		return FAIL(EOPNOTSUPP, "--af-xdp-mode asked for it");
	if (interface->attachment.is_generic)
		return FAIL(EOPNOTSUPP, "zero-copy needs native XDP");
	if (forecast->is_final)
		return FAIL(EOPNOTSUPP, "%s", forecast->reason);

	int error = open_port(daemon, interface, nic, true);

	if (!error || error == -EBUSY)
		return error;
	port_close(&interface->port);
	if (error == -EOPNOTSUPP)
		return FAIL(EOPNOTSUPP, "the driver offers no zero-copy");
	return FAIL(EOPNOTSUPP, "%s", error_message());
}

int modes_bind(struct daemon *daemon, struct interface *interface)
{
	const struct modes *modes = &daemon->datapath.modes;
	struct binding *binding = &interface->binding;
	struct nic nic;
	/* Once more, since attaching can change the queues. */
	int error = survey(interface, &nic);

	error = error ? error : check_qp_mtu(daemon, interface, &nic);
	if (error)
		return error;

	struct forecast forecast = driver_forecast_zero_copy(&nic, interface->link.mtu);

	error = try_zero_copy(daemon, interface, &nic, &forecast);
	snprintf(binding->mode_reason, sizeof(binding->mode_reason), "%s",
		 error ? error_message() : "the driver supports it");
	if (error != -EOPNOTSUPP)
		return error;
	if (demands_zero_copy(modes))
		return refuse(&af_xdp_names, interface, binding->mode_reason, forecast.cure);
	return open_port(daemon, interface, &nic, false);
}

bool modes_are_outdated(const struct interface *interface)
{
	const struct binding *binding = &interface->binding;
	const struct port *port = &interface->port;
	struct nic_queues queues;

	if (!binding->link_mtu)
		return false;
	if (port_is_open(port) ? port->max_frame != xsk_max_frame(interface->link.mtu,
								  !port->lacks_multi_buffer)
			       : binding->link_mtu != interface->link.mtu)
		return true;
	return !nic_count_queues(interface->name, interface->index, &queues) &&
	       (queues.rx != binding->queues.rx || queues.tx != binding->queues.tx);
}
