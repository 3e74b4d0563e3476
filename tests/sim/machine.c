#include "machine.h"

#include <string.h>

#include "report.h"

void machine_init(struct machine *machine, const struct device_ops *ops,
		  const struct settings *settings, struct mrc_qp *qps, struct mrc_tag *tags)
{
	struct tables *tables = &machine->tables;

	machine->config = (struct mrc_config){
		.udp_port = (uint16_t)settings->port,
		.ack_traffic_class = (uint8_t)(settings->ack_dscp << 2),
		.hrnr_backoff = (uint8_t)settings->hrnr_backoff,
	};
	memset(&machine->bell, 0, sizeof(machine->bell));
	tables->config = &machine->config;
	tables->bell = &machine->bell;
	tables->qp_index = &machine->qp_index;
	tables->regions = machine->regions;
	tables->cqs = machine->cqs;
	tables->srqs = machine->srqs;
	tables->qps.chunk[0] = (uint8_t *)qps;
	tables->tags.chunk[0] = (uint8_t *)tags;
	memset(&machine->device, 0, offsetof(struct device, endpoints));
	CHECK(!device_init(&machine->device, ops, settings, tables),
	      "the simulator is out of memory");
}
