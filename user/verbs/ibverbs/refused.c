/* The calls for what MetaRoCE, or a device outside the kernel, does not have. */
#include <infiniband/verbs.h>

#include "verbs/report.h"

#define DATAGRAMS "MetaRoCE has no datagrams, and so no address handles or multicast"
#define IMPORTS "objects cannot be shared with another process"
#define ECE "MetaRoCE has no enhanced connection establishment"

/* providers.awk makes each private symbol that only vendors' code uses a name for one of these. */
void *provider_returns_null(void);
int provider_refuses(void);
int provider_succeeds(void);
bool provider_switch;

void *provider_returns_null(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

int provider_refuses(void)
{
	return errno = EOPNOTSUPP;
}

int provider_succeeds(void)
{
	return 0;
}

static int refuse(const char *call, const char *reason)
{
	return report(call, FAIL(EOPNOTSUPP, "%s", reason));
}

static void *refuse_object(const char *call, const char *reason)
{
	refuse(call, reason);
	return NULL;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd UNUSED, struct ibv_ah_attr *attr UNUSED)
{
	return refuse_object(__func__, DATAGRAMS);
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd UNUSED, struct ibv_wc *wc UNUSED,
				     struct ibv_grh *grh UNUSED, uint8_t port_num UNUSED)
{
	return refuse_object(__func__, DATAGRAMS);
}

int ibv_init_ah_from_wc(struct ibv_context *context UNUSED, uint8_t port_num UNUSED,
			struct ibv_wc *wc UNUSED, struct ibv_grh *grh UNUSED,
			struct ibv_ah_attr *ah_attr UNUSED)
{
	refuse(__func__, DATAGRAMS);
	return -1;
}

int ibv_destroy_ah(struct ibv_ah *ah UNUSED)
{
	return refuse(__func__, DATAGRAMS);
}

int ibv_attach_mcast(struct ibv_qp *qp UNUSED, const union ibv_gid *gid UNUSED, uint16_t lid UNUSED)
{
	return refuse(__func__, DATAGRAMS);
}

int ibv_detach_mcast(struct ibv_qp *qp UNUSED, const union ibv_gid *gid UNUSED, uint16_t lid UNUSED)
{
	return refuse(__func__, DATAGRAMS);
}

int ibv_resolve_eth_l2_from_gid(struct ibv_context *context UNUSED, struct ibv_ah_attr *attr UNUSED,
				uint8_t eth_mac[ETHERNET_LL_SIZE] UNUSED, uint16_t *vid UNUSED)
{
	return -refuse(__func__, "only the daemon knows its neighbours");
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd UNUSED, uint64_t offset UNUSED,
				 size_t length UNUSED, uint64_t iova UNUSED, int fd UNUSED,
				 int access UNUSED)
{
	return refuse_object(__func__, "the daemon cannot reach a device's memory");
}

struct ibv_context *ibv_import_device(int cmd_fd UNUSED)
{
	return refuse_object(__func__, IMPORTS);
}

struct ibv_pd *ibv_import_pd(struct ibv_context *context UNUSED, uint32_t pd_handle UNUSED)
{
	return refuse_object(__func__, IMPORTS);
}

struct ibv_mr *ibv_import_mr(struct ibv_pd *pd UNUSED, uint32_t mr_handle UNUSED)
{
	return refuse_object(__func__, IMPORTS);
}

struct ibv_dm *ibv_import_dm(struct ibv_context *context UNUSED, uint32_t dm_handle UNUSED)
{
	return refuse_object(__func__, IMPORTS);
}

void ibv_unimport_pd(struct ibv_pd *pd UNUSED)
{
	refuse(__func__, IMPORTS);
}

void ibv_unimport_mr(struct ibv_mr *mr UNUSED)
{
	refuse(__func__, IMPORTS);
}

void ibv_unimport_dm(struct ibv_dm *dm UNUSED)
{
	refuse(__func__, IMPORTS);
}

int ibv_set_ece(struct ibv_qp *qp UNUSED, struct ibv_ece *ece UNUSED)
{
	return refuse(__func__, ECE);
}

int ibv_query_ece(struct ibv_qp *qp UNUSED, struct ibv_ece *ece UNUSED)
{
	return refuse(__func__, ECE);
}
