#include "client.h"

void queue_init(struct queue *queue, struct client *client, uint32_t depth, uint32_t entry_bytes)
{
	queue->ring = memory_take_ring(&client->memory, depth, entry_bytes);
	queue->header = tables_ring(client_host(client)->tables, &queue->ring);
}

void client_create_cq(struct client *client, uint32_t depth)
{
	queue_init(&client->completions, client, round_up_to_power_of_two(depth),
		   sizeof(struct mrc_completion_entry));
	client_host(client)->tables->cqs[client->memory.process.number].ring =
		client->completions.ring;
}

static void write_segments(struct mrc_work *work, const struct buffer *list)
{
	struct mrc_segment *segments = (struct mrc_segment *)(work + 1);

	for (; list; list = list->next)
		segments[work->segment_count++] = list->segment;
}

static void ring(struct client *client, struct mrc_pending *set, uint32_t index)
{
	mrc_pending_add(set, index, &client->memory.process.doorbell.sleeping);
	host_enter(client_host(client));
}

void client_post_send(struct client *client, struct queue *queue, uint32_t tag_index,
		      const struct mrc_send_entry *request, const struct buffer *list)
{
	struct mrc_send_entry *entry = queue_entry(queue, queue->index);

	*entry = *request;
	if (request->work.flags & MRC_WORK_INLINE)
		buffer_read(list, (uint8_t *)(entry + 1));
	else
		write_segments(&entry->work, list);
	queue_advance(queue);
	ring(client, &client->memory.process.doorbell.tags, tag_index);
}

void client_post_receive(struct client *client, struct queue *queue, struct mrc_pending *set,
			 uint32_t index, const struct mrc_work *request, const struct buffer *list)
{
	struct mrc_work *work = queue_entry(queue, queue->index);

	*work = *request;
	write_segments(work, list);
	queue_advance(queue);
	if (queue->header->armed.value)
		ring(client, set, index);
}
