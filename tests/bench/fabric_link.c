#include "fabric_link.h"

#include <err.h>
#include <netdb.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"
#include "peer.h"

struct name {
	uint8_t bytes[128];
};

int64_t link_must(int64_t result, const char *action)
{
	if (result < 0)
		errx(EXIT_FAILURE, "cannot %s: %s", action, fi_strerror((int)-result));
	return result;
}

static struct fi_info *find_provider(int control, const char *provider)
{
	struct sockaddr_storage local;
	socklen_t length = sizeof(local);
	char address[NI_MAXHOST];
	struct fi_info *hints = fi_allocinfo(), *info;

	if (!hints || getsockname(control, (struct sockaddr *)&local, &length) ||
	    getnameinfo((struct sockaddr *)&local, length, address, sizeof(address), NULL, 0,
			NI_NUMERICHOST))
		errx(EXIT_FAILURE, "cannot name the local address");
	hints->caps = FI_MSG | FI_RMA;
	hints->fabric_attr->prov_name = strdup(provider);
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->ep_attr->type = strchr(provider, ';') ? FI_EP_RDM : FI_EP_MSG;
	if (fi_getinfo(FI_VERSION(1, 11), address, NULL, FI_SOURCE, hints, &info))
		errx(EXIT_FAILURE, "libfabric has no provider '%s' for %s", provider, address);
	fi_freeinfo(hints);
	return info;
}

static void open_endpoint(struct link *link, struct fi_info *info, struct fid *companion)
{
	struct fi_cq_attr queue = {.size = 2 * LINK_MAX_DEPTH, .format = FI_CQ_FORMAT_CONTEXT};

	link_must(fi_cq_open(link->domain, &queue, &link->completions, NULL), "open a queue");
	link_must(fi_endpoint(link->domain, info, &link->endpoint, NULL), "open an endpoint");
	link_must(fi_ep_bind(link->endpoint, companion, 0), "bind the endpoint");
	link_must(fi_ep_bind(link->endpoint, &link->completions->fid, FI_TRANSMIT | FI_RECV),
		  "bind the queue");
	link_must(fi_enable(link->endpoint), "enable the endpoint");
}

static void send_name(int control, struct fid *endpoint)
{
	struct name name = {0};
	size_t length = sizeof(name);

	link_must(fi_getname(endpoint, &name, &length), "name the endpoint");
	peer_send(control, &name, sizeof(name));
}

static struct fi_info *await_event(struct link *link, uint32_t wanted)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	link_must(fi_eq_sread(link->events, &event, &entry, sizeof(entry), -1, 0), "connect");
	if (event != wanted)
		errx(EXIT_FAILURE, "connecting gave event %u", event);
	return entry.info;
}

static void accept_client(struct link *link, int control)
{
	struct fid_pep *listener;
	struct fi_info *request;

	link_must(fi_passive_ep(link->fabric, link->info, &listener, NULL), "open a listener");
	link_must(fi_pep_bind(listener, &link->events->fid, 0), "bind the listener");
	link_must(fi_listen(listener), "listen");
	send_name(control, &listener->fid);
	request = await_event(link, FI_CONNREQ);
	open_endpoint(link, request, &link->events->fid);
	link_must(fi_accept(link->endpoint, NULL, 0), "accept");
	await_event(link, FI_CONNECTED);
	fi_freeinfo(request);
	fi_close(&listener->fid);
}

static void connect_to_server(struct link *link, int control)
{
	struct name name;

	peer_receive(control, &name, sizeof(name));
	open_endpoint(link, link->info, &link->events->fid);
	link_must(fi_connect(link->endpoint, &name, NULL, 0), "connect");
	await_event(link, FI_CONNECTED);
}

static void exchange_names(struct link *link, int control)
{
	struct fi_av_attr table = {.count = 1};
	struct name name;

	link_must(fi_av_open(link->domain, &table, &link->addresses, NULL), "open a table");
	open_endpoint(link, link->info, &link->addresses->fid);
	send_name(control, &link->endpoint->fid);
	peer_receive(control, &name, sizeof(name));
	if (fi_av_insert(link->addresses, &name, 1, &link->peer, 0, NULL) != 1)
		errx(EXIT_FAILURE, "cannot use the other end's address");
}

static void exchange_buffers(struct link *link, int control, size_t bytes)
{
	const uint64_t access =
		FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	uint64_t words[2] = {0};

	link->buffer = malloc(bytes);
	if (!link->buffer)
		errx(EXIT_FAILURE, "out of memory");
	link_must(
		fi_mr_reg(link->domain, link->buffer, bytes, access, 0, 1, 0, &link->region, NULL),
		"register memory");
	if (link->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		words[0] = htobe64((uintptr_t)link->buffer);
	words[1] = htobe64(fi_mr_key(link->region));
	peer_send(control, words, sizeof(words));
	peer_receive(control, words, sizeof(words));
	link->peer_buffer = be64toh(words[0]);
	link->peer_key = be64toh(words[1]);
}

void link_open(struct link *link, int control, bool is_server, const char *provider, size_t bytes)
{
	struct fi_eq_attr events = {.wait_obj = FI_WAIT_UNSPEC};

	*link = (struct link){.info = find_provider(control, provider), .peer = FI_ADDR_UNSPEC};
	link_must(fi_fabric(link->info->fabric_attr, &link->fabric, NULL), "open the fabric");
	link_must(fi_eq_open(link->fabric, &events, &link->events, NULL), "open an event queue");
	link_must(fi_domain(link->fabric, link->info, &link->domain, NULL), "open the domain");
	if (link->info->ep_attr->type == FI_EP_RDM)
		exchange_names(link, control);
	else if (is_server)
		accept_client(link, control);
	else
		connect_to_server(link, control);
	exchange_buffers(link, control, bytes);
}

void link_close(struct link *link)
{
	fi_close(&link->endpoint->fid);
	fi_close(&link->region->fid);
	fi_close(&link->completions->fid);
	if (link->addresses)
		fi_close(&link->addresses->fid);
	fi_close(&link->domain->fid);
	fi_close(&link->events->fid);
	fi_close(&link->fabric->fid);
	fi_freeinfo(link->info);
	free(link->buffer);
}

uint64_t link_poll(struct link *link)
{
	struct fi_cq_entry entries[64];
	struct fi_cq_err_entry failure = {0};
	ssize_t count = fi_cq_read(link->completions, entries, ARRAY_LENGTH(entries));

	if (count == -FI_EAVAIL && fi_cq_readerr(link->completions, &failure, 0) == 1)
		count = -failure.err;
	return count == -FI_EAGAIN ? 0 : (uint64_t)link_must(count, "complete an operation");
}
