#include "conform/run/network.h"

#include <arpa/inet.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "conform/run/packet.h"

#define QPN_LIMIT (1u << 24) /* verbs keep the tag above it */
#define RECEIVE_BUFFER (8 << 20)
#define DRAIN_MAX 4096

union endpoint {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static struct in6_addr mapped(struct in_addr v4)
{
	struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

	memcpy(&address.s6_addr[12], &v4, sizeof(v4));
	return address;
}

static struct in6_addr address_of(const union endpoint *endpoint)
{
	return endpoint->any.sa_family == AF_INET ? mapped(endpoint->v4.sin_addr)
						  : endpoint->v6.sin6_addr;
}

static union endpoint endpoint_at(const struct network *network, const struct in6_addr *address,
				  uint16_t port)
{
	if (IN6_IS_ADDR_V4MAPPED(address))
		return (union endpoint){.v4 = {AF_INET, htons(port), {address->s6_addr32[3]}, {0}}};
	return (union endpoint){.v6 = {AF_INET6, htons(port), 0, *address, network->scope}};
}

int network_parse_address(const char *text, struct in6_addr *address)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) == 1)
		*address = mapped(v4);
	else if (inet_pton(AF_INET6, text, address) != 1)
		return FAIL(EINVAL, "'%s' is not an IP address", text);
	return 0;
}

struct address_text network_show_address(const struct in6_addr *address)
{
	struct address_text shown;

	if (IN6_IS_ADDR_V4MAPPED(address))
		inet_ntop(AF_INET, &address->s6_addr[12], shown.text, sizeof(shown.text));
	else
		inet_ntop(AF_INET6, address, shown.text, sizeof(shown.text));
	return shown;
}

static int set_option(int socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value));
}

static int bind_socket(const struct network *network, const struct in6_addr *address, uint16_t port)
{
	union endpoint local = endpoint_at(network, address, port);
	int made = socket(local.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (made >= 0 && !bind(made, &local.any, sizeof(local)))
		return made;

	int result = FAIL_ERRNO("cannot use UDP port %u of %s", port,
				network_show_address(address).text);

	if (made >= 0)
		close(made);
	return result;
}

int network_listen(struct network *network, const struct in6_addr *address)
{
	int made = bind_socket(network, address, network->port);
	bool v4 = IN6_IS_ADDR_V4MAPPED(address);

	if (made == -EADDRINUSE)
		return FAIL(EADDRINUSE,
			    "UDP port %u of %s is taken; stop this host's mroced or other run",
			    network->port, network_show_address(address).text);
	if (made < 0)
		return made;
	network->receivers[network->receiver_count++] = (struct receiver){*address, made};
	if (set_option(made, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER))
		set_option(made, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER);
	if (set_option(made, SOL_SOCKET, SO_TIMESTAMPNS, 1) ||
	    set_option(made, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_RECVTOS : IPV6_RECVTCLASS, 1) ||
	    set_option(made, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_RECVTTL : IPV6_RECVHOPLIMIT, 1) ||
	    set_option(made, SOL_UDP, UDP_NO_CHECK6_RX, 1))
		return FAIL_ERRNO("cannot set the options of a UDP socket");
	return 0;
}

int network_open(struct network *network, int connected, uint16_t port)
{
	union endpoint local = {0};
	union endpoint remote = {0};
	socklen_t local_size = sizeof(local);
	socklen_t remote_size = sizeof(remote);

	*network = (struct network){
		.port = port,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		/* Not those of the last run, whose packets may still come. */
		.next_qpn = (uint32_t)(clock_now() / MICROSECOND) * QPNS_PER_CASE,
	};
	if (getsockname(connected, &local.any, &local_size) ||
	    getpeername(connected, &remote.any, &remote_size))
		return FAIL_ERRNO("cannot learn the addresses of the agent's connection");
	network->target = address_of(&remote);
	network->scope = local.any.sa_family == AF_INET6 ? local.v6.sin6_scope_id : 0;

	bool v4 = local.any.sa_family == AF_INET;
	socklen_t mtu_size = sizeof(network->path_mtu);

	if (getsockopt(connected, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_MTU : IPV6_MTU,
		       &network->path_mtu, &mtu_size))
		return FAIL_ERRNO("cannot learn the MTU of the path to the agent");

	struct in6_addr own = address_of(&local);

	return network_listen(network, &own);
}

void network_close(struct network *network)
{
	while (network->receiver_count)
		close(network->receivers[--network->receiver_count].socket);
}

static int send_on(const struct network *network, int socket, struct codec_datagram *datagram)
{
	union endpoint to =
		endpoint_at(network, &datagram->destination, datagram->destination_port);
	bool v4 = to.any.sa_family == AF_INET;
	int level = v4 ? SOL_IP : SOL_IPV6;

	datagram->time = clock_read(CLOCK_REALTIME);
	if (set_option(socket, level, v4 ? IP_TOS : IPV6_TCLASS, datagram->traffic_class) ||
	    set_option(socket, level, v4 ? IP_TTL : IPV6_UNICAST_HOPS, datagram->hop_limit) ||
	    set_option(socket, level, v4 ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, IP_PMTUDISC_DO) ||
	    set_option(socket, v4 ? SOL_SOCKET : SOL_UDP, v4 ? SO_NO_CHECK : UDP_NO_CHECK6_TX,
		       datagram->checksum == CODEC_CHECKSUM_ZERO) ||
	    sendto(socket, datagram->bytes, datagram->length, 0, &to.any, sizeof(to)) < 0)
		return FAIL_ERRNO("cannot send %u bytes to %s", datagram->length,
				  network_show_address(&datagram->destination).text);
	return 0;
}

static int send_from_receiver(const struct network *network, struct codec_datagram *datagram)
{
	for (unsigned i = 0; i < network->receiver_count; i++) {
		if (!IN6_ARE_ADDR_EQUAL(&network->receivers[i].address, &datagram->source))
			continue;
		datagram->source_port = network->port;
		return send_on(network, network->receivers[i].socket, datagram);
	}
	return -EADDRINUSE;
}

/* A socket for each packet: any port can then be had, and none is kept from other programs. */
int network_send(struct network *network, struct codec_datagram *datagram, bool exact)
{
	pthread_mutex_lock(&network->lock);

	int made = bind_socket(network, &datagram->source, datagram->source_port);
	int result = made;

	if (made >= 0) {
		result = send_on(network, made, datagram);
		close(made);
	} else if (!exact || datagram->source_port == network->port) {
		result = send_from_receiver(network, datagram);
	}
	pthread_mutex_unlock(&network->lock);
	return result;
}

struct datagram *datagram_copy(const struct codec_datagram *wire)
{
	struct datagram *copy = allocate(sizeof(*copy) + wire->length);

	copy->wire = *wire;
	copy->wire.bytes = memcpy(copy->bytes, wire->bytes, wire->length);
	return copy;
}

void datagrams_free(struct datagrams *list)
{
	for (struct datagram *datagram; (datagram = STAILQ_FIRST(list)); free(datagram))
		STAILQ_REMOVE_HEAD(list, link);
}

int inbox_open(struct network *network, struct inbox *inbox)
{
	inbox->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (inbox->event < 0)
		return FAIL_ERRNO("cannot make an eventfd");
	STAILQ_INIT(&inbox->arrived);
	pthread_mutex_lock(&network->lock);
	inbox->first_qpn = MAX(network->next_qpn % QPN_LIMIT, QPNS_PER_CASE);
	network->next_qpn = inbox->first_qpn + QPNS_PER_CASE;
	LIST_INSERT_HEAD(&network->inboxes, inbox, link);
	pthread_mutex_unlock(&network->lock);
	return 0;
}

void inbox_close(struct network *network, struct inbox *inbox)
{
	pthread_mutex_lock(&network->lock);
	LIST_REMOVE(inbox, link);
	pthread_mutex_unlock(&network->lock);
	datagrams_free(&inbox->arrived);
	close(inbox->event);
}

static void read_control(const struct cmsghdr *control, struct codec_datagram *datagram)
{
	const void *data = CMSG_DATA(control);
	bool v4 = control->cmsg_level == SOL_IP;

	if (control->cmsg_level == SOL_SOCKET) {
		const struct timespec *time = data;

		datagram->time = (uint64_t)time->tv_sec * SECOND + (uint64_t)time->tv_nsec;
	} else if (control->cmsg_type == (v4 ? IP_TTL : IPV6_HOPLIMIT)) {
		datagram->hop_limit = (uint8_t)(*(const int *)data);
	} else {
		datagram->traffic_class =
			v4 ? *(const uint8_t *)data : (uint8_t)(*(const int *)data);
	}
}

static void deliver(struct network *network, const struct codec_datagram *datagram,
		    const struct inbox *reader)
{
	struct codec_packet packet;
	struct inbox *inbox;

	codec_decode(&packet, datagram->bytes, datagram->length, datagram->length);
	LIST_FOREACH(inbox, &network->inboxes, link) {
		if (packet.field[FIELD_DEST_QP] % QPN_LIMIT - inbox->first_qpn >= QPNS_PER_CASE)
			continue;

		struct datagram *copy = datagram_copy(datagram);

		STAILQ_INSERT_TAIL(&inbox->arrived, copy, link);
		if (inbox != reader)
			eventfd_write(inbox->event, 1);
	}
}

static bool receive(struct network *network, const struct receiver *receiver,
		    const struct inbox *reader)
{
	uint8_t bytes[DATAGRAM_MAX];
	struct cmsghdr controls[16];
	union endpoint from = {0};
	struct iovec buffer = {bytes, sizeof(bytes)};
	struct msghdr message = {&from, sizeof(from), &buffer, 1, controls, sizeof(controls), 0};
	ssize_t length = recvmsg(receiver->socket, &message, MSG_DONTWAIT);

	if (length < 0)
		return false;
	network->has_heard = true;

	struct codec_datagram datagram = {
		.source = address_of(&from),
		.destination = receiver->address,
		.source_port = ntohs(from.v4.sin_port),
		.destination_port = network->port,
		.checksum = CODEC_CHECKSUM_RIGHT,
		.bytes = bytes,
		.length = (uint32_t)length,
	};

	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c))
		read_control(c, &datagram);
	deliver(network, &datagram, reader);
	return true;
}

void inbox_take(struct network *network, struct inbox *inbox, struct datagrams *taken)
{
	eventfd_t unused;

	pthread_mutex_lock(&network->lock);
	eventfd_read(inbox->event, &unused);
	for (unsigned i = 0; i < network->receiver_count; i++) {
		for (int n = 0; n < DRAIN_MAX && receive(network, &network->receivers[i], inbox);
		     n++)
			;
	}
	STAILQ_CONCAT(taken, &inbox->arrived);
	pthread_mutex_unlock(&network->lock);
}

bool inbox_wait(struct network *network, struct inbox *inbox, int other, uint64_t deadline)
{
	struct pollfd watched[2 + RECEIVERS_MAX] = {{other, POLLIN, 0}, {inbox->event, POLLIN, 0}};
	struct timespec left;

	for (unsigned i = 0; i < network->receiver_count; i++)
		watched[2 + i] = (struct pollfd){network->receivers[i].socket, POLLIN, 0};
	ppoll(watched, 2 + network->receiver_count, clock_until(deadline, &left), NULL);
	return watched[0].revents;
}
