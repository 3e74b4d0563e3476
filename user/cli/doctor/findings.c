#include "cli/doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/fields.h"
#include "core/datagram.h"
#include "io/udp_socket.h"
#include "io/xdp_size.h"

#define STANDARD_MTU 1500
#define GOOD_QP_MTU 4096

struct exam {
	const struct facts *facts;
	const struct outlook *outlook;
	const char *name;
	const char *nic; /* its parent's name, if it is a VLAN */
	json_t *findings;
};

struct text {
	char text[512];
};

PRINTF_LIKE(1) static struct text words(const char *format, ...)
{
	struct text out;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(out.text, sizeof(out.text), format, arguments);
	va_end(arguments);
	return out;
}

#define WORDS(...) words(__VA_ARGS__).text

static bool is_plain(const char *name)
{
	return *name != '-' &&
	       !name[strspn(name,
			    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")];
}

/* A fix is pasted into root's shell, and a container may have named a veth's peer. */
static bool has_plain_names(const struct facts *facts)
{
	return is_plain(facts->link.name) && is_plain(facts->nic.name) && is_plain(facts->master) &&
	       is_plain(facts->peer.name) && is_plain(facts->peer.netns);
}

/* `fix` may be empty. */
static void add(const struct exam *exam, const char *id, const char *severity, const char *problem,
		const char *fix)
{
	json_array_append_new(exam->findings,
			      json_pack("{s:s, s:s, s:o, s:s?}", "id", id, "severity", severity,
					"problem", json_line(problem), "fix",
					*fix && has_plain_names(exam->facts) ? fix : NULL));
}

/* What would stop XDP only keeps a daemon that uses UDP from doing better. */
static const char *for_xdp(const struct exam *exam)
{
	return exam->outlook->uses_xdp ? "error" : "note";
}

/* `command` is followed by the peer's name and `rest`. Empty if the peer is not known. */
static struct text at_peer(const struct exam *exam, const char *command, const char *rest)
{
	const struct veth_peer *peer = &exam->facts->peer;

	if (!*peer->name)
		return (struct text){""};
	if (!*peer->netns)
		return words("%s %s %s", command, peer->name, rest);
	return words("ip netns exec %s %s %s %s", peer->netns, command, peer->name, rest);
}

static bool is_veth(const struct exam *exam)
{
	return !strcmp(exam->facts->nic.driver, "veth");
}

static void check_link(const struct exam *exam)
{
	const struct facts *facts = exam->facts;

	if (!facts->link.is_up || !facts->nic_link.is_up) {
		const char *name = facts->nic_link.is_up ? exam->name : exam->nic;

		add(exam, "link-down", "error", WORDS("%s is down", name),
		    WORDS("ip link set dev %s up", name));
	} else if (!facts->link.has_carrier) {
		add(exam, "no-carrier", "error",
		    WORDS("%s has no carrier; %s", exam->name,
			  is_veth(exam) ? "its peer is down" : "check the cable and the switch"),
		    at_peer(exam, "ip link set dev", "up").text);
	}
	if (facts->address_count)
		return;
	if (*facts->master)
		add(exam, "enslaved", "error",
		    WORDS("%s is a member of %s and has no address; serve that instead", exam->name,
			  facts->master),
		    WORDS("mroce doctor %s", facts->master));
	else
		add(exam, "no-address", "error",
		    WORDS("%s has no address that is more than link-local", exam->name),
		    WORDS("ip address add ADDRESS/PREFIX dev %s", exam->name));
}

static struct text raise_mtu(const struct exam *exam, uint32_t mtu)
{
	if (exam->facts->nic_link.mtu < mtu && strcmp(exam->name, exam->nic) != 0)
		return words("ip link set dev %s mtu %u && ip link set dev %s mtu %u", exam->nic,
			     mtu, exam->name, mtu);
	return words("ip link set dev %s mtu %u", exam->name, mtu);
}

/* No advice may undo other advice. */
static bool would_keep_modes(const struct exam *exam, uint32_t mtu)
{
	const struct nic *nic = &exam->facts->nic;
	uint32_t now = exam->facts->nic_link.mtu;

	return !exam->outlook->could_use_xdp ||
	       (nic->has_multi_buffer && !*driver_forecast_native(nic, mtu).cure &&
		!*driver_forecast_zero_copy(nic, mtu).cure &&
		driver_forecast_native(nic, mtu).answer == driver_forecast_native(nic, now).answer);
}

static void check_mtu(const struct exam *exam)
{
	const struct facts *facts = exam->facts;
	uint32_t mtu = outlook_qp_mtu(facts, false, 6);
	uint32_t good = datagram_link_mtu(GOOD_QP_MTU, 6);

	if (!mtu)
		add(exam, "mtu-too-small", outlook_qp_mtu(facts, false, 4) ? "warning" : "error",
		    WORDS("an MTU of %u is below the %u that IPv6 needs; IPv4 needs %u",
			  facts->link.mtu, datagram_link_mtu(MRC_MIN_MTU, 6),
			  datagram_link_mtu(MRC_MIN_MTU, 4)),
		    raise_mtu(exam, STANDARD_MTU).text);
	else if (mtu < GOOD_QP_MTU && facts->nic_link.max_mtu >= good &&
		 would_keep_modes(exam, good))
		add(exam, "mtu-small", "note",
		    WORDS("packets of %u bytes are faster, if the whole network carries an MTU of "
			  "%u",
			  GOOD_QP_MTU, good),
		    raise_mtu(exam, good).text);
}

static void check_kernel(const struct exam *exam)
{
	const struct facts *facts = exam->facts;

	if (*facts->load_failure)
		add(exam, "program-refused", for_xdp(exam), facts->load_failure, "");
	else if (!facts->may_use_xdp && facts->nic.kernel < LINUX(6, 1))
		add(exam, "kernel", "warning", "mroce's XDP program needs Linux 6.1 or later", "");
	if (!facts->nic.has_af_xdp)
		add(exam, "no-af-xdp", for_xdp(exam),
		    "the kernel lacks AF_XDP (CONFIG_XDP_SOCKETS); use another, or --datapath udp",
		    "");
	if (outlook_qp_mtu(facts, true, 4) < outlook_qp_mtu(facts, false, 4))
		add(exam, "no-multi-buffer", "warning",
		    WORDS("under XDP the QP MTU stays at %u; multi-buffer AF_XDP needs Linux 6.6",
			  outlook_qp_mtu(facts, true, 4)),
		    "");
}

static void check_means(const struct exam *exam)
{
	const struct facts *facts = exam->facts;
	const struct outlook *outlook = exam->outlook;

	if (!facts->may_use_xdp && !facts->served)
		add(exam, "privileges", "warning",
		    "XDP needs CAP_BPF, CAP_PERFMON, CAP_NET_ADMIN and CAP_NET_RAW, outside any "
		    "user "
		    "namespace",
		    WORDS("sudo mroced --iface %s", exam->name));
	if (outlook->queues.rx > outlook->max_queues)
		add(exam, "too-many-queues", for_xdp(exam),
		    WORDS("%s has %u queues, and mroced can serve %u on this host", exam->nic,
			  outlook->queues.rx, outlook->max_queues),
		    xdp_size_command(&facts->nic, outlook->max_queues).text);
	else if (facts->may_use_xdp && !facts->served && outlook->locked_bytes > facts->lock_limit)
		add(exam, "memlock", for_xdp(exam),
		    WORDS("AF_XDP locks %ju KiB, and without CAP_IPC_LOCK the limit is %ju KiB",
			  (uintmax_t)(outlook->locked_bytes / KIB),
			  (uintmax_t)(facts->lock_limit / KIB)),
		    WORDS("ulimit -l %ju", (uintmax_t)(outlook->locked_bytes / KIB)));
}

static struct text remove_program(const struct exam *exam)
{
	const struct found_program *program = &exam->facts->program;

	if (program->link_id)
		return words("bpftool link detach id %u", program->link_id);
	return words("ip link set dev %s %s off", exam->nic,
		     program->is_generic ? "xdpgeneric" : "xdp");
}

static void check_program(const struct exam *exam)
{
	const struct found_program *program = &exam->facts->program;

	if (json_object_get(exam->facts->served, "program_id"))
		return;
	if (program->owner == PROGRAM_FOREIGN)
		add(exam, "other-program", for_xdp(exam), program->cause,
		    remove_program(exam).text);
	else if (program->owner == PROGRAM_UNSEEN)
		add(exam, "other-program", "unknown",
		    WORDS("%s runs an XDP program (id %u), and only root can see whose", exam->nic,
			  program->id),
		    WORDS("sudo mroce doctor %s", exam->name));
	else if (program->link_id)
		add(exam, "other-daemon", for_xdp(exam),
		    WORDS("another mroced is using %s; set MROCE_SOCKET to its socket, or stop it",
			  exam->nic),
		    "");
}

/* The kernel takes every feature from a veth whose peer has more queues than it can receive. */
static struct forecast forecast_with_peer(const struct exam *exam)
{
	const struct nic *nic = &exam->facts->nic;
	struct forecast forecast = driver_forecast_native(nic, exam->facts->nic_link.mtu);

	if (is_veth(exam) && forecast.answer == ANSWER_NO) {
		snprintf(forecast.reason, sizeof(forecast.reason),
			 "its peer sends on more queues than it receives on");
		snprintf(forecast.cure, sizeof(forecast.cure), "%.150s",
			 at_peer(exam, "ethtool -L", WORDS("tx %u", nic->queues.rx)).text);
	}
	return forecast;
}

static void check_generic(const struct exam *exam)
{
	const struct facts *facts = exam->facts;
	struct forecast native = forecast_with_peer(exam);

	if (native.answer == ANSWER_NO)
		add(exam, "generic-xdp", "warning",
		    WORDS("XDP runs in generic mode, which is slower: %s", native.reason),
		    native.cure);
	else if (native.answer == ANSWER_YES && facts->served)
		add(exam, "generic-xdp", "note",
		    "XDP runs in generic mode, but the driver could have it if mroced attached "
		    "anew",
		    "");
	else if (native.answer == ANSWER_YES && !facts->program.link_id)
		add(exam, "generic-xdp", "warning",
		    "the program was attached in generic mode, but the driver could have it",
		    remove_program(exam).text);
	if (facts->merges_udp)
		add(exam, "udp-gro", for_xdp(exam),
		    "GRO merges UDP packets before generic XDP runs",
		    WORDS("ethtool -K %s rx-gro-list off rx-udp-gro-forwarding off", exam->nic));
	if (facts->nic.has_lro || facts->nic.has_hardware_gro)
		add(exam, "lro", "note",
		    "generic XDP turns LRO and hardware GRO off for all traffic, and they stay off",
		    "");
}

static void check_modes(const struct exam *exam)
{
	const struct outlook *outlook = exam->outlook;
	const struct nic *nic = &exam->facts->nic;

	if (outlook->native.answer == ANSWER_NO)
		check_generic(exam);
	else if (outlook->native.answer == ANSWER_UNKNOWN)
		add(exam, "xdp-mode", "unknown",
		    WORDS("only attaching shows the modes: %s", outlook->native.reason), "");
	if (*outlook->zero_copy.cure)
		add(exam, "copy-mode", "note",
		    WORDS("%s; a lower MTU gets zero-copy, but a QP MTU of 2048 at most",
			  outlook->zero_copy.reason),
		    outlook->zero_copy.cure);
	if (!is_veth(exam) || outlook->native.answer != ANSWER_YES ||
	    nic->features & NIC_XDP_TRANSMIT)
		return;
	add(exam, "veth-peer", nic->tells_features ? "warning" : "unknown",
	    "acknowledgments are lost unless the veth's peer has GRO on or an XDP program, such as "
	    "mroced's",
	    at_peer(exam, "ethtool -K", "gro on").text);
}

static void check_hashing(const struct exam *exam)
{
	static const char *const ids[] = {"rss-ipv4", "rss-ipv6"};

	for (uint32_t i = 0; exam->facts->nic.queues.rx > 1 && i < ARRAY_LENGTH(ids); i++) {
		if (exam->facts->hashes_ports[i] == ANSWER_NO)
			add(exam, ids[i], "warning",
			    WORDS("RSS ignores UDP ports over IPv%u, so one CPU gets all that a "
				  "peer "
				  "sends",
				  4 + 2 * i),
			    WORDS("ethtool -N %s rx-flow-hash udp%u sdfn", exam->nic, 4 + 2 * i));
	}
	if (exam->facts->nic.queues.rx > 1 && exam->facts->hashes_ports[0] == ANSWER_UNKNOWN &&
	    !is_veth(exam))
		add(exam, "rss", "unknown", "the driver does not tell whether RSS hashes UDP ports",
		    "");
}

static void check_sockets(const struct exam *exam)
{
	const struct facts *facts = exam->facts;
	static const char format[] = "%s port %u is in use; ss -lnp 'sport = :%u' shows by what. "
				     "Stop that, or set another port on every host";

	if (facts->is_tcp_port_taken)
		add(exam, "tcp-port", "error", WORDS(format, "TCP", facts->port, facts->port), "");
	if (facts->is_udp_port_taken)
		add(exam, "udp-port", exam->outlook->uses_xdp ? "warning" : "error",
		    WORDS(format, "UDP", facts->port, facts->port), "");
	if (!exam->outlook->uses_xdp && facts->receive_buffer_limit < UDP_RECEIVE_BUFFER_BYTES)
		add(exam, "rmem-max", "warning",
		    WORDS("net.core.rmem_max holds the receive buffer to %ju KiB, so bursts are "
			  "lost",
			  (uintmax_t)(facts->receive_buffer_limit / KIB)),
		    WORDS("sysctl -w net.core.rmem_max=%u", UDP_RECEIVE_BUFFER_BYTES));
}

static void check_daemon(const struct exam *exam)
{
	const json_t *served = exam->facts->served;
	struct text enable = words("mroce port enable %s", exam->name);

	if (json_object_get(served, "failure"))
		add(exam, "port-failed", "error", text_of(served, "failure"), enable.text);
	else if (json_is_true(json_object_get(served, "drained")))
		add(exam, "port-drained", "warning", WORDS("%s is drained", exam->name),
		    enable.text);
}

json_t *findings_list(const struct facts *facts, const struct outlook *outlook)
{
	struct exam exam = {facts, outlook, facts->link.name, facts->nic.name, json_array()};

	check_daemon(&exam);
	check_link(&exam);
	check_sockets(&exam);
	if (*facts->vlan_obstacle)
		add(&exam, "vlan", "warning", facts->vlan_obstacle, facts->vlan_cure);
	if (outlook->could_use_xdp) {
		check_kernel(&exam);
		check_means(&exam);
		check_program(&exam);
		check_modes(&exam);
	}
	check_hashing(&exam);
	check_mtu(&exam);
	return exam.findings;
}
