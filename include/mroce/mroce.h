/*
 * libmroce: RDMA over ordinary Ethernet, through the daemon mroced. Link with -lmroce.
 *
 * Errors: a call that can fail returns a negative errno value, and mroce_error_message() then gives
 * the cause and the cure in one line. Any call that talks to the daemon can return -EPIPE: the
 * daemon has gone, every buffer is free again, and the context can only be closed.
 *
 * Options: an options struct starts with its size, and zero is the default of every field, so a
 * NULL pointer asks for all defaults. MROCE_OPTIONS() writes one in place. Fields called `reserved`
 * must be zero. Later versions may report statuses, opcodes, flags and states that are not named
 * here: take such a status for an error, and ignore the others.
 *
 * Threads: every call may be made from any thread at any time, except that an object must not be
 * destroyed while another thread uses it. A forked child must not use its parent's context.
 * Only the calls that post and poll are safe against pthread_cancel().
 *
 * Cost: posting and polling touch shared memory only, but to wake a daemon that sleeps and to look,
 * five times a second, whether it is still there. Posting to a QP that seems unconnected asks it.
 */
#ifndef MROCE_MROCE_H
#define MROCE_MROCE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MROCE_API __attribute__((visibility("default")))

#define MROCE_VERSION "0.1.0"
#define MROCE_DEFAULT_SOCKET "/run/mroce/mroced.sock"

#define MROCE_MAX_PRIVATE_DATA 256
#define MROCE_MAX_QUEUE_DEPTH 16384
#define MROCE_MAX_CQ_DEPTH 4194304
#define MROCE_MAX_TAGS 256
#define MROCE_MAX_BUFFERS 32
#define MROCE_MAX_INLINE 1024
#define MROCE_MAX_PING_PAYLOAD 8192
#define MROCE_MAX_PORTS 16
#define MROCE_MAX_PORT_ADDRESSES 32
#define MROCE_MAX_PATHS 64
#define MROCE_MAX_DOMAINS 65536

/* For example MROCE_OPTIONS(mroce_cq_options, .depth = 64). C only. */
#define MROCE_OPTIONS(type, ...) (&(struct type){.size = sizeof(struct type), __VA_ARGS__})

struct mroce_context;  /* a link to the daemon; owns everything made from it */
struct mroce_mr;       /* a memory region: a range with a key */
struct mroce_cq;       /* a completion queue */
struct mroce_qp;       /* a queue pair: one end of a connection */
struct mroce_tag;      /* a further pair of queues in a QP, with its own order and errors */
struct mroce_srq;      /* a receive queue that tags of any QPs share */
struct mroce_listener; /* takes connection requests for a port */

/* The version of the library that is loaded. */
MROCE_API const char *mroce_version(void);

/* Describes this thread's latest failure. The text lasts until its next one. */
MROCE_API const char *mroce_error_message(void);

/* Contexts */

enum mroce_context_flag {
	MROCE_CONTEXT_PORT_EVENTS = 1 << 0, /* it gets MROCE_EVENT_PORT_CHANGED */
};

struct mroce_context_options {
	size_t size;
	const char *socket_path; /* default: $MROCE_SOCKET, or else MROCE_DEFAULT_SOCKET */
	uint64_t flags;		 /* enum mroce_context_flag */
};

/*
 * Needs no privilege. Errors: -ENOENT or -ECONNREFUSED (no daemon), -EACCES, -ETIMEDOUT, -EPROTO.
 */
MROCE_API int mroce_context_open(const struct mroce_context_options *options,
				 struct mroce_context **context);

/* Disconnects and destroys all that the context owns, and unmaps its memory. Accepts NULL. */
MROCE_API void mroce_context_close(struct mroce_context *context);

/*
 * For a forked child, even in a pthread_atfork() handler: lets go of its parent's context, which
 * would otherwise outlive the parent. The child can make no further call on it, not even to close
 * it.
 */
MROCE_API void mroce_context_forget(struct mroce_context *context);

/* A descriptor for poll() or epoll, readable when mroce_event_wait() may have something. */
MROCE_API int mroce_context_fd(const struct mroce_context *context);

enum mroce_stats_flag {
	MROCE_STATS_FLOWS = 1 << 0,  /* each QP's flows too */
	MROCE_STATS_NO_QPS = 1 << 1, /* only the device */
};

struct mroce_stats_options {
	size_t size;
	uint32_t flags; /* enum mroce_stats_flag */
	uint32_t qp; /* the number of the only QP to report; default: all that the user may see */
};

/*
 * What `mroce stats --json` prints, with the QPs in no fixed order. The caller frees *json with
 * free().
 */
MROCE_API int mroce_context_stats(struct mroce_context *context,
				  const struct mroce_stats_options *options, char **json);

/* Ports: the interfaces that the daemon serves, numbered from 0 */

/* An IPv6 address, or an IPv4 one as ::ffff:a.b.c.d. */
struct mroce_address {
	uint8_t bytes[16];
};

enum mroce_port_state {
	MROCE_PORT_READY,
	MROCE_PORT_DRAINED,
	MROCE_PORT_DOWN, /* or it has no carrier, has gone or has failed */
};

struct mroce_port_info {
	size_t size;	     /* set by the caller */
	uint32_t port_count; /* of the daemon */
	uint32_t state;	     /* enum mroce_port_state */
	uint32_t ifindex;
	uint32_t mtu;  /* the largest QP MTU with its first address; zero if none fits */
	uint64_t rate; /* bits per second; zero if that is not known */
	char interface[16];
	uint8_t mac[6];
	uint16_t address_count;
	/* IPv4 ones first, and link-local ones last. */
	struct mroce_address addresses[MROCE_MAX_PORT_ADDRESSES];
};

/* Errors: -ENODEV (there is no such port), -EINVAL. */
MROCE_API int mroce_port_query(struct mroce_context *context, uint32_t port,
			       struct mroce_port_info *info);

/* A way to a peer. */
struct mroce_path {
	uint32_t port;
	struct mroce_address local; /* one of the port's */
	struct mroce_address peer;
};

/*
 * Finds the path that a connection to `peer` would start on. A loopback address is replaced by one
 * that the daemon serves. Errors: -ENETUNREACH.
 */
MROCE_API int mroce_path_find(struct mroce_context *context, const struct mroce_address *peer,
			      struct mroce_path *path);

enum mroce_drain_flag {
	MROCE_DRAIN_FORCE = 1 << 0, /* even if QPs have no other port, and so will fail */
};

/*
 * Stops the daemon sending data from one of its interfaces, and tells its peers to send none there.
 * The interface still receives. Only root and the daemon's own user may call these two. Errors:
 * -EPERM, -ENODEV (the daemon does not serve it), -EBUSY (no other is ready, or QPs depend on it),
 * -EINVAL.
 */
MROCE_API int mroce_port_drain(struct mroce_context *context, const char *interface,
			       uint32_t flags);

/* Undoes that, and tries again an interface that has failed. Errors: -EPERM, -ENODEV, -EIO. */
MROCE_API int mroce_port_enable(struct mroce_context *context, const char *interface);

/* Memory */

/*
 * Allocates zeroed, kernel-mapped memory, the fastest kind. It is aligned to 64 bytes, or to 4096
 * if at least that long. Errors: -EINVAL (no length), -ENOMEM.
 */
MROCE_API int mroce_memory_alloc(struct mroce_context *context, size_t length, void **address);

/* Errors: -EINVAL (not from mroce_memory_alloc()), -EBUSY (part of it is registered). */
MROCE_API int mroce_memory_free(struct mroce_context *context, void *address);

/* The REMOTE rights are for peers of this context that know the key. */
enum mroce_access {
	MROCE_ACCESS_READ_ONLY = 1 << 0, /* a source only: not even receives may use it */
	MROCE_ACCESS_REMOTE_WRITE = 1 << 1,
	MROCE_ACCESS_REMOTE_READ = 1 << 2,
	MROCE_ACCESS_REMOTE_ATOMIC = 1 << 3,
	MROCE_ACCESS_REMOTE_INVALIDATE = 1 << 4, /* a Send may end the remote rights for good */
};

enum mroce_mr_flag {
	MROCE_MR_IOVA = 1 << 0, /* work requests and peers call its first byte `iova` */
	/*
	 * Maps kernel memory over the whole pages of private, anonymous memory, until they are
	 * deregistered. No other thread may write to them during either call. See docs/api.md.
	 */
	MROCE_MR_REMAP = 1 << 1,
};

struct mroce_mr_options {
	size_t size;
	uint64_t access; /* enum mroce_access; default: for this context's sends and receives */
	uint32_t flags;	 /* enum mroce_mr_flag */
	uint32_t domain; /* below MROCE_MAX_DOMAINS; its key works only on QPs with the same */
	uint64_t iova;	 /* with MROCE_ACCESS_REMOTE_ATOMIC, equal to the address modulo 8 */
};

/*
 * Registers all or part of a block from mroce_memory_alloc(), or ordinary memory: any other mapped
 * range. The daemon copies to and from that by address, so work on a part that has been unmapped
 * fails. Errors: -EINVAL, -EFAULT (not mapped, or not writable and not MROCE_ACCESS_READ_ONLY),
 * -EPERM (ordinary memory in a process that is not dumpable), -ENOENT (no /proc), -ENOSPC (too many
 * regions).
 */
MROCE_API int mroce_mr_register(struct mroce_context *context, void *address, size_t length,
				const struct mroce_mr_options *options, struct mroce_mr **mr);

/* Allocates and registers in one call. Deregistering the region frees its memory. */
MROCE_API int mroce_mr_alloc(struct mroce_context *context, size_t length,
			     const struct mroce_mr_options *options, struct mroce_mr **mr);

/* Once this returns, no byte lands in the region. Work that still needs it fails. Accepts NULL. */
MROCE_API int mroce_mr_deregister(struct mroce_mr *mr);

MROCE_API void *mroce_mr_address(const struct mroce_mr *mr);
/* What work requests and peers call its first byte: its address, unless it has MROCE_MR_IOVA. */
MROCE_API uint64_t mroce_mr_iova(const struct mroce_mr *mr);
MROCE_API size_t mroce_mr_length(const struct mroce_mr *mr);
/* How many of its bytes are kernel-mapped. */
MROCE_API size_t mroce_mr_mapped_length(const struct mroce_mr *mr);
/* The one key that names the region, in this context's work requests and in its peers'. */
MROCE_API uint32_t mroce_mr_key(const struct mroce_mr *mr);

/* Completion queues */

enum mroce_opcode {
	MROCE_OP_SEND,
	MROCE_OP_SEND_IMMEDIATE,
	MROCE_OP_WRITE,
	MROCE_OP_WRITE_IMMEDIATE, /* also takes one of the peer's receives, but not its buffer */
	MROCE_OP_SEND_INVALIDATE,
	MROCE_OP_READ,
	MROCE_OP_READ_IMMEDIATE, /* also takes one of the peer's receives, but not its buffer */
	/* On 8 aligned bytes, in the peer's byte order. The 8-byte buffer gets their old value. */
	MROCE_OP_FETCH_ADD,
	MROCE_OP_COMPARE_SWAP,

	/* In completions only. */
	MROCE_OP_RECEIVE = 128,		  /* a Send is in the receive's buffer, or it failed */
	MROCE_OP_RECEIVE_WRITE_IMMEDIATE, /* a Write with immediate has landed */
	MROCE_OP_RECEIVE_READ_IMMEDIATE,  /* a Read with immediate has its data */
};

enum mroce_status {
	MROCE_STATUS_SUCCESS,
	MROCE_STATUS_FLUSHED,	       /* not done, or only in part: its tag or QP has ended */
	MROCE_STATUS_COMPLETE_FLUSHED, /* all its data arrived, but an earlier request failed */
	MROCE_STATUS_LOCAL_LENGTH,     /* too long for the QP, or for the receive it met */
	MROCE_STATUS_LOCAL_PROTECTION, /* its buffer has a wrong key, or is unmapped */
	MROCE_STATUS_LOCAL_OPERATION,  /* malformed, or the daemon had no memory for it */
	MROCE_STATUS_REMOTE_INVALID,   /* the peer found it invalid, or too long for the receive */
	MROCE_STATUS_REMOTE_ACCESS,    /* the remote key does not allow the remote range */
	MROCE_STATUS_REMOTE_OPERATION, /* the peer's tag has failed, or its receive was unusable */
	MROCE_STATUS_RETRY_EXCEEDED,   /* no answer for retry_timeout */
	MROCE_STATUS_RNR_RETRY_EXCEEDED, /* rnr_timeout or hrnr_timeout ran out */
	MROCE_STATUS_TIMEOUT,		 /* not finished within work_timeout */
	MROCE_STATUS_BAD_RESPONSE,	 /* the peer's response did not fit the request */
	MROCE_STATUS_BAD_INVALIDATE	 /* the Send named a key that it may not invalidate */
};

/* A few words on a status. Never NULL. */
MROCE_API const char *mroce_status_message(uint32_t status);

enum mroce_completion_flag {
	MROCE_COMPLETION_IMMEDIATE = 1 << 0,   /* `immediate` is valid */
	MROCE_COMPLETION_INVALIDATED = 1 << 1, /* `invalidated_key` is */
};

struct mroce_completion {
	uint64_t id;	 /* the work request's */
	uint32_t status; /* enum mroce_status */
	uint32_t opcode; /* enum mroce_opcode */
	uint32_t length; /* of the message; zero unless it succeeded */
	uint32_t flags;	 /* enum mroce_completion_flag */
	uint32_t immediate;
	uint32_t qp_number;
	uint32_t tag;
	uint32_t invalidated_key;
	uint64_t reserved[3];
};

enum mroce_cq_flag {
	MROCE_CQ_POLL_ONLY = 1 << 0, /* uses no descriptor, and cannot be waited on */
};

struct mroce_cq_options {
	size_t size;
	uint32_t depth; /* default 1024. Make it hold all the work that can complete into it */
	uint32_t flags; /* enum mroce_cq_flag */
};

/* Errors: -EINVAL, -ENOMEM, -ENOSPC (too many queues). */
MROCE_API int mroce_cq_create(struct mroce_context *context, const struct mroce_cq_options *options,
			      struct mroce_cq **cq);

/*
 * Makes it hold `depth` or more, while it is in use and with nothing lost. If it was armed, it may
 * notify once too often. Polling is held up for one call to the daemon. Errors: -EINVAL, -ENOMEM,
 * -ENOSPC, -EOVERFLOW (too late).
 */
MROCE_API int mroce_cq_grow(struct mroce_cq *cq, uint32_t depth);

/* Accepts NULL. Errors: -EBUSY (a QP uses it). */
MROCE_API int mroce_cq_destroy(struct mroce_cq *cq);

/*
 * Takes up to `count` completions without blocking, and returns how many. A queue's completions
 * come in the order its work was posted, unless it is unordered. Errors, once there is nothing
 * more to take: -EOVERFLOW (a completion found the queue full; it stays unusable), -EPIPE.
 */
MROCE_API int mroce_cq_poll(struct mroce_cq *cq, struct mroce_completion *completions,
			    uint32_t count);

/*
 * As mroce_cq_poll(), but waits for at least one: spins briefly if that may save time, then sleeps.
 * A negative timeout is for ever. Returns 0 if it runs out. Further errors: -EINTR, -EINVAL
 * (MROCE_CQ_POLL_ONLY).
 */
MROCE_API int mroce_cq_wait(struct mroce_cq *cq, struct mroce_completion *completions,
			    uint32_t count, int timeout_ms);

/*
 * For event loops: after mroce_cq_arm(), the next completion makes mroce_cq_fd() readable, until
 * the queue is armed again. Arm, poll until the queue is empty, and only then sleep. Arming
 * discards an earlier notification, and mroce_cq_wait() arms. A caller may read the descriptor
 * itself: each notification is one byte.
 * Errors: -EINVAL (MROCE_CQ_POLL_ONLY), -EPIPE.
 */
MROCE_API int mroce_cq_arm(struct mroce_cq *cq);
MROCE_API int mroce_cq_fd(const struct mroce_cq *cq);

/* Arms with no system call, and leaves earlier notifications to be read. Errors: -EINVAL. */
MROCE_API int mroce_cq_notify(struct mroce_cq *cq);

/* Queue pairs. A QP's own two queues are its tag 0. */

enum mroce_queue_flag {
	/* Each request completes as soon as it can, whatever became of those before it. */
	MROCE_QUEUE_UNORDERED_SENDS = 1 << 0,
	MROCE_QUEUE_UNORDERED_RECEIVES = 1 << 1,

	/*
	 * Neither of these goes with MROCE_QUEUE_UNORDERED_SENDS. With the first, a Read waits for
	 * earlier Writes, Sends and atomics, and a Write for an earlier Write or atomic that it
	 * overlaps by address, unless it repeats that one's source and target.
	 */
	MROCE_QUEUE_ORDERED_DATA = 1 << 2,
	/* That, and a Write waits as a Read does, and a plain Write's last byte lands last. */
	MROCE_QUEUE_SERIAL_WRITES = 1 << 3,

	MROCE_QUEUE_EMPTY_WRITES = 1 << 4, /* an empty plain Write is sent as an empty Read */
};

struct mroce_qp_options {
	size_t size;
	struct mroce_cq *send_cq;    /* required */
	struct mroce_cq *receive_cq; /* default: send_cq */
	void *user;		     /* comes back in the QP's events */
	uint32_t send_depth;	     /* default 64 */
	uint32_t receive_depth;	     /* default 64; with `srq`, how many it may hold of those */
	uint32_t max_mtu;	     /* 1024, 2048, 4096 or 8192; default: the largest that works */
	uint32_t flows;		     /* to send on, 1 to 64; default: the profile's tx_flows */
	struct mroce_srq *srq;	     /* where receives come from; default: a queue of its own */
	uint32_t flags;		     /* enum mroce_queue_flag */
	uint32_t max_send_buffers;   /* in one request; default 1 */
	uint32_t max_receive_buffers;
	uint32_t max_inline; /* bytes; the default is 16 for each of max_send_buffers */
	/* The daemon's settings to change for this QP, such as "max_reads=4 retry_timeout=2s". */
	const char *settings;
	/* One of the daemon's profiles. Default: the one for the peer's address, or else the
	 * daemon's. */
	const char *profile;
	uint32_t domain; /* of the regions that it can use, also for its SRQ's receives */
	/* Random bits in its number, 24 to 32; default 32. A verbs peer can attach only to 24. */
	uint32_t number_bits;
};

/*
 * Depths are rounded up to a power of two. Errors: -EINVAL, -ENOMEM, -ENOSPC (too many QPs),
 * -ENOENT (no such profile), -EACCES (it is not for applications), -ENOTSUP (its controller is
 * missing).
 */
MROCE_API int mroce_qp_create(struct mroce_context *context, const struct mroce_qp_options *options,
			      struct mroce_qp **qp);

/*
 * Disconnects the QP and frees it and its tags. Its unfinished work gets no completion, and its
 * buffers are free again. Completions that were written before stay in their queue. Accepts NULL.
 */
MROCE_API int mroce_qp_destroy(struct mroce_qp *qp);

enum mroce_reset_flag {
	/* Late packets of the old connection can then be taken for the new one's. */
	MROCE_RESET_KEEP_NUMBER = 1 << 0,
};

/*
 * Makes the QP and its tags as new, with empty queues and another number, so that it can be
 * connected again. Unfinished work is dropped as by mroce_qp_destroy(). No other thread may use the
 * QP meanwhile. Errors: -EINVAL, -EBUSY (it is connecting).
 */
MROCE_API int mroce_qp_reset(struct mroce_qp *qp, uint32_t flags);

/*
 * Replaces the QP's `settings`, before or after it is connected. Errors: -EINVAL, -EBUSY (it is
 * connecting).
 */
MROCE_API int mroce_qp_configure(struct mroce_qp *qp, const char *settings);

/*
 * Ends the QP as mroce_qp_disconnect() does, even if it is new or connecting. All that has been or
 * will be posted to it is flushed.
 */
MROCE_API int mroce_qp_flush(struct mroce_qp *qp);

/* The number that the QP's completions carry. */
MROCE_API uint32_t mroce_qp_number(const struct mroce_qp *qp);

enum mroce_qp_state {
	MROCE_QP_NEW,
	MROCE_QP_CONNECTING,
	MROCE_QP_CONNECTED,
	MROCE_QP_CLOSED, /* by either end; work is flushed */
	MROCE_QP_FAILED, /* after an error or the loss of the peer; work is flushed */
};

struct mroce_qp_info {
	size_t size;	/* set by the caller */
	uint32_t state; /* enum mroce_qp_state */
	uint32_t peer_number;
	uint32_t mtu;
	uint32_t flows;
	uint64_t max_message; /* 65,536 times the MTU */
	uint64_t packets_sent;
	uint64_t retransmits;
	uint32_t max_reads; /* Reads and atomics under way at once; later ones wait their turn */
	uint32_t failed_tags;
	uint64_t ended_tags[MROCE_MAX_TAGS / 64]; /* a bit for each */
};

MROCE_API int mroce_qp_query(struct mroce_qp *qp, struct mroce_qp_info *info);

/* A range inside one region. An empty one needs no address or key. */
struct mroce_buffer {
	void *address;
	uint32_t length;
	uint32_t key;
};

/* The buffer that is `length` bytes of a region, from `offset`. */
static inline struct mroce_buffer mroce_mr_buffer(const struct mroce_mr *mr, size_t offset,
						  uint32_t length)
{
	struct mroce_buffer buffer = {(void *)(uintptr_t)(mroce_mr_iova(mr) + offset), length,
				      mroce_mr_key(mr)};

	return buffer;
}

enum mroce_request_flag {
	/* Completes only after all earlier requests, even in an unordered queue. */
	MROCE_REQUEST_COMPLETION_FENCE = 1 << 0,

	/* For send requests only. */
	MROCE_REQUEST_FENCE =
		1 << 1, /* starts, like those after it, once all earlier ones complete */
	MROCE_REQUEST_UNSIGNALLED = 1 << 2, /* has a completion only if it fails */
	/* A Send's or Write's bytes are copied at once, from any memory; keys are ignored. */
	MROCE_REQUEST_INLINE = 1 << 3,
	/* Is taken only if the next request of the same call is, and so cannot be the last. */
	MROCE_REQUEST_LINKED = 1 << 4,
};

struct mroce_send_request {
	uint64_t id;	    /* comes back in the completion */
	uint32_t opcode;    /* enum mroce_opcode */
	uint32_t immediate; /* four bytes that arrive as they are, unswapped */
	struct mroce_buffer buffer;
	uint64_t remote_address;
	uint32_t remote_key; /* for MROCE_OP_SEND_INVALIDATE, the key to invalidate */
	uint32_t flags;	     /* enum mroce_request_flag */
	uint64_t operand;    /* what an atomic adds or swaps in */
	uint64_t compare;
	const struct mroce_buffer *buffers; /* in place of `buffer`, if buffer_count is set */
	uint32_t buffer_count;
	uint32_t reserved[5];
};

struct mroce_receive_request {
	uint64_t id;
	struct mroce_buffer buffer;
	const struct mroce_buffer *buffers; /* in place of `buffer`, if buffer_count is set */
	uint32_t buffer_count;
	uint32_t flags; /* enum mroce_request_flag */
	uint64_t reserved;
};

/*
 * The post calls take requests in order and return how many they took. If that would be none they
 * return the error of the first: -EAGAIN (the queue is full; poll, then post again) or -EINVAL.
 * The arrays are free again at once; a buffer, when its completion has been polled. A bad key shows
 * up in the completion. Any completion that is not a success ends its tag, and the QP too if that
 * has no other tag.
 */

/*
 * A request completes when all of it is in the peer's memory, or for a Read or atomic in this
 * end's. Packets land in any order, so Writes and Reads of the same bytes race unless a fence parts
 * them, and the peer may look at a Write only after a later Send, Write with immediate or atomic of
 * the same tag. A Send waits for the peer to post a receive. A plain Write cannot be empty, but
 * with MROCE_QUEUE_EMPTY_WRITES. Further errors: -ENOTCONN, -EMSGSIZE (longer than max_message, or
 * than max_inline).
 */
MROCE_API int mroce_qp_post_send(struct mroce_qp *qp, const struct mroce_send_request *requests,
				 uint32_t count);

/* Receives may be posted before the QP is connected. Messages take them in order. */
MROCE_API int mroce_qp_post_receive(struct mroce_qp *qp,
				    const struct mroce_receive_request *requests, uint32_t count);

/* Tags. A message arrives on the peer's tag of the same number, and waits until that exists. */

/* The numbers of a tag's first messages. One end's `send` values are the other's `receive`. */
struct mroce_sequence {
	uint16_t send_msn;
	uint16_t send_csn;
	uint16_t receive_msn;
	uint16_t receive_csn;
};

/* As in struct mroce_qp_options. */
struct mroce_tag_options {
	size_t size;
	struct mroce_cq *send_cq;    /* default: the QP's */
	struct mroce_cq *receive_cq; /* default: send_cq if that is set, or else the QP's */
	struct mroce_srq *srq;
	uint32_t send_depth;
	uint32_t receive_depth;
	uint32_t flags;
	uint32_t max_send_buffers;
	uint32_t max_receive_buffers;
	uint32_t max_inline;
	const struct mroce_sequence *sequence; /* for mroce_qp_attach(); default: the QP's */
};

/*
 * Adds tag 1 to 255, before or after the QP is connected. It goes with the QP.
 * Errors: -EINVAL, -EEXIST, -ENOMEM, -ENOSPC, -ENOTCONN (the QP has ended).
 */
MROCE_API int mroce_tag_create(struct mroce_qp *qp, uint32_t number,
			       const struct mroce_tag_options *options, struct mroce_tag **tag);

/* Tag 0. */
MROCE_API struct mroce_tag *mroce_qp_first_tag(struct mroce_qp *qp);

/*
 * Replaces the tag's `sequence`, until the QP is reset. Once the QP is attached only the `send`
 * values count, and no send request may have been posted. Errors: -EINVAL, -EBUSY (too late).
 */
MROCE_API int mroce_tag_set_sequence(struct mroce_tag *tag, const struct mroce_sequence *sequence);

/* Ends the tag as an error would, but with no event. Errors: -ENOTCONN. */
MROCE_API int mroce_tag_flush(struct mroce_tag *tag);

/*
 * Ends the tag with no completions, but for receives that it had taken from an SRQ. Its buffers,
 * completion queues and SRQ are free again. So is
 * its number, if the QP is new or once it is reset. Without tag 0 a QP cannot be connected again.
 * Accepts NULL. Errors: -EBUSY (the QP is connecting).
 */
MROCE_API int mroce_tag_destroy(struct mroce_tag *tag);

/*
 * While a tag is held, send requests are queued but neither started nor flushed. Resetting the QP
 * ends that. Returns how many requests from before the hold are unfinished, counting parts.
 */
MROCE_API uint32_t mroce_tag_hold_sends(struct mroce_tag *tag, int is_held);

MROCE_API int mroce_tag_post_send(struct mroce_tag *tag, const struct mroce_send_request *requests,
				  uint32_t count);
MROCE_API int mroce_tag_post_receive(struct mroce_tag *tag,
				     const struct mroce_receive_request *requests, uint32_t count);

/* Shared receive queues */

struct mroce_srq_options {
	size_t size;
	uint32_t depth;	      /* default 256 */
	uint32_t max_buffers; /* in one request; default 1 */
};

/* Errors: -EINVAL, -ENOMEM, -ENOSPC (too many queues). */
MROCE_API int mroce_srq_create(struct mroce_context *context,
			       const struct mroce_srq_options *options, struct mroce_srq **srq);

/* Accepts NULL. Errors: -EBUSY (a tag uses it). */
MROCE_API int mroce_srq_destroy(struct mroce_srq *srq);

/*
 * A tag takes a receive when a message arrives, and one for each message that this has overtaken.
 * It completes into that tag's queue, flushed if the tag ends, is reset or is destroyed first. On a
 * QP that was attached by hand, a message that the peer abandons keeps its receive until then.
 */
MROCE_API int mroce_srq_post_receive(struct mroce_srq *srq,
				     const struct mroce_receive_request *requests, uint32_t count);

/* How many receives are posted that no tag has taken. */
MROCE_API uint32_t mroce_srq_count(struct mroce_srq *srq);

/* Connections. Ports belong to mroce, and are unrelated to TCP's and UDP's. */

struct mroce_private_data {
	uint32_t length;
	uint8_t bytes[MROCE_MAX_PRIVATE_DATA];
};

enum mroce_connect_flag {
	/*
	 * mroce_qp_connect() returns once it has begun, on the host's first address that has a
	 * route. MROCE_EVENT_CONNECTED or MROCE_EVENT_CONNECT_FAILED follows. While many events are
	 * unread, the next attempt can give -EBUSY.
	 */
	MROCE_CONNECT_NO_WAIT = 1 << 0,
	/*
	 * For mroce_qp_connect(): the peer's requests wait for mroce_qp_confirm(), for up to a
	 * second. For mroce_qp_accept(): MROCE_EVENT_CONNECTED comes once the peer has confirmed,
	 * as one without this flag does at once.
	 */
	MROCE_CONNECT_CONFIRM = 1 << 1,
};

struct mroce_connect_options {
	size_t size;
	const void *private_data; /* for the other end; not encrypted */
	uint32_t private_length;
	uint32_t timeout_ms; /* for each address of the host; default 10,000 */
	uint64_t flags;	     /* enum mroce_connect_flag */
	/*
	 * mroce_qp_connect() calls from this `port` and `local` address, and no other; `peer` is
	 * ignored. The QP's packets still use every port. Default: whichever gets through.
	 */
	const struct mroce_path *source;
};

/*
 * Connects a new QP to a listener, and blocks until that accepts or rejects. `answer`, unless NULL,
 * gets the private data of either. After a failure the QP is as new. Errors: -ECONNREFUSED (no
 * daemon, no listener, or rejected), -EHOSTUNREACH, -ENETUNREACH, -ETIMEDOUT, -ENXIO (unknown
 * name), -EMSGSIZE (the link MTU is too small), -ENETDOWN (only drained ports lead there),
 * -EADDRNOTAVAIL or -ENODEV (no such source), -EISCONN, -EINVAL, -EPROTO.
 */
MROCE_API int mroce_qp_connect(struct mroce_qp *qp, const char *host, uint16_t port,
			       const struct mroce_connect_options *options,
			       struct mroce_private_data *answer);

/*
 * Connects a new QP to the sender of a MROCE_EVENT_CONNECT_REQUEST; work can be posted at once.
 * Errors: -ECONNABORTED (the sender gave up), -EMSGSIZE (a link MTU was lowered meanwhile),
 * -ENETDOWN (only drained ports lead to the peer), -EISCONN, -EINVAL.
 */
MROCE_API int mroce_qp_accept(struct mroce_qp *qp, uint64_t request,
			      const struct mroce_connect_options *options);

/*
 * After connecting with MROCE_CONNECT_CONFIRM. The private data comes with the peer's
 * MROCE_EVENT_CONNECTED. Errors: -ENOTCONN (also if the connection has ended), -EINVAL.
 */
MROCE_API int mroce_qp_confirm(struct mroce_qp *qp, const struct mroce_connect_options *options);

/* Turns a MROCE_EVENT_CONNECT_REQUEST down. Errors: -ECONNABORTED, -EINVAL. */
MROCE_API int mroce_request_reject(struct mroce_context *context, uint64_t request,
				   const struct mroce_connect_options *options);

struct mroce_attach_options {
	size_t size;
	struct mroce_sequence sequence;
	uint32_t mtu;	      /* the same at both ends; default 1024 */
	uint32_t peer_flows;  /* that it receives on; default: as many as the QP sends on */
	uint32_t peer_window; /* messages of a tag that it can track; default and at most 512 */
	uint32_t peer_reads;  /* Reads and atomics that it serves at once; default: max_reads */
	/*
	 * The address of each of the peer's ports, by its number, or NULL for one to leave out.
	 * `host` is one of them, and planes may share one. Any other that has no route is left out.
	 * Default: `host` alone, from one local port.
	 */
	const char *const *peer_ports;
	uint32_t peer_port_count; /* at most MROCE_MAX_PORTS */
	uint32_t path_count;	  /* at most MROCE_MAX_PATHS */
	/*
	 * In place of `host` and `peer_ports`: exactly these, each of which must have a route. The
	 * peer's reports on its ports are then ignored, since their numbers are not known.
	 */
	const struct mroce_path *paths;
};

/*
 * Connects a new QP by hand to QP `peer_number` of any MetaRoCE implementation. Nothing is sent,
 * so only its own work, or the setting `keepalive`, tells either end that the other has gone.
 * Errors: -ENXIO, -ENETUNREACH, -ENETDOWN, -EMSGSIZE (the link cannot carry the MTU), -EISCONN,
 * -EINVAL.
 */
MROCE_API int mroce_qp_attach(struct mroce_qp *qp, const char *host, uint32_t peer_number,
			      const struct mroce_attach_options *options);

/*
 * Ends the connection and flushes the QP's unfinished work. The peer gets
 * MROCE_EVENT_DISCONNECTED; what it sent and this end received still succeeds. Errors: -ENOTCONN.
 */
MROCE_API int mroce_qp_disconnect(struct mroce_qp *qp);

enum mroce_listener_flag {
	MROCE_LISTENER_WITHDRAWALS = 1 << 0, /* asks for MROCE_EVENT_REQUEST_WITHDRAWN */
	/* It may overlap others of its context that have this flag. The newest gets a request. */
	MROCE_LISTENER_OVERLAP = 1 << 1,
};

struct mroce_listener_options {
	size_t size;
	void *user;	  /* comes back in the listener's events */
	uint64_t backlog; /* unanswered requests, at most 4096; default 128 */
	/*
	 * One of a port's, a loopback one, :: for all of IPv6 or ::ffff:0.0.0.0 for all of IPv4.
	 * Default: every address.
	 */
	const struct mroce_address *address;
	uint64_t flags; /* enum mroce_listener_flag */
};

/*
 * Listens on `port`, or on a free one if that is zero. Listeners can share a port if they have no
 * address in common. Errors: -EADDRINUSE, -EADDRNOTAVAIL, -EINVAL.
 */
MROCE_API int mroce_listener_create(struct mroce_context *context, uint16_t port,
				    const struct mroce_listener_options *options,
				    struct mroce_listener **listener);

/* Rejects the requests that are still unanswered. Accepts NULL. */
MROCE_API int mroce_listener_destroy(struct mroce_listener *listener);

MROCE_API uint16_t mroce_listener_port(const struct mroce_listener *listener);

/* Echoes */

struct mroce_ping_options {
	size_t size;
	uint32_t timeout_ms;	 /* default 1000 */
	uint32_t payload_length; /* a multiple of 4 */
	/* What to ask about: the peer's QP, the QP it is connected to, and its tag and flow. */
	uint32_t qp_number;
	uint32_t source_qp_number;
	uint32_t tag;
	uint32_t flow;
};

enum mroce_ping_state {
	MROCE_PING_OK,
	MROCE_PING_UNKNOWN_QP = 1, /* also when no QP was asked about */
	MROCE_PING_UNKNOWN_TAG = 3,
	MROCE_PING_WRONG_SOURCE = 4,	  /* the QP is not connected to this host's address */
	MROCE_PING_WRONG_DESTINATION = 5, /* the flow does not use the address that was asked */
	MROCE_PING_UNKNOWN_FLOW = 6,
};

struct mroce_ping_reply {
	size_t size; /* set by the caller */
	uint64_t rtt_ns;
	uint32_t state;	       /* enum mroce_ping_state */
	uint32_t flows;	       /* that the peer receives on */
	uint32_t active_ports; /* a bit for each; zero if the peer does not say */
	uint32_t payload_length;
	char peer[64]; /* its address, as text */
};

/*
 * Sends one MetaRoCE echo request, and waits for the response. Errors: -ETIMEDOUT, -EBADMSG (the
 * payload came back changed), -ENXIO, -ENETUNREACH, -EMSGSIZE, -EINVAL, -EINTR, -EBUSY.
 */
MROCE_API int mroce_ping(struct mroce_context *context, const char *host,
			 const struct mroce_ping_options *options, struct mroce_ping_reply *reply);

/* Events. A QP that the application did not close itself gets one event when it ends. */

enum mroce_event_type {
	MROCE_EVENT_CONNECT_REQUEST = 1, /* accept or reject `request` */
	MROCE_EVENT_DISCONNECTED,	 /* the peer closed `qp` */
	MROCE_EVENT_PEER_LOST,		 /* the peer's QP failed, or its program or host is gone */
	MROCE_EVENT_QP_ERROR,		 /* `qp` failed at this end */
	MROCE_EVENT_CQ_OVERFLOW,	 /* `cq` lost a completion */
	MROCE_EVENT_TAG_ERROR,	    /* `tag` of `qp` failed at this end; its other tags go on */
	MROCE_EVENT_TAG_OVERFLOW,   /* the first completion of `tag` of `qp` was lost that way */
	MROCE_EVENT_CONNECTED,	    /* after MROCE_CONNECT_NO_WAIT, with the peer's private data */
	MROCE_EVENT_CONNECT_FAILED, /* the same, with `error`; `qp` is as new */
	MROCE_EVENT_PORT_CHANGED,   /* ask mroce_port_query() about `port` */
	MROCE_EVENT_REQUEST_WITHDRAWN, /* the sender of `request`, still unanswered, gave up */
};

enum mroce_event_flag {
	MROCE_EVENT_WAS_REJECTED = 1 << 0,  /* by the peer's application */
	MROCE_EVENT_REMOTE_ACCESS = 1 << 1, /* the error was the peer's wrong key, range or right */
	MROCE_EVENT_INVALID_REQUEST = 1 << 2, /* or some other fault in its request */
	MROCE_EVENT_WAS_ANSWERED = 1 << 3,    /* the peer's daemon heard the request to connect */
};

struct mroce_event {
	size_t size;   /* set by the caller */
	uint32_t type; /* enum mroce_event_type; ignore those you do not know */
	struct mroce_private_data private_data;
	uint64_t request;
	struct mroce_listener *listener;
	struct mroce_qp *qp;
	struct mroce_cq *cq;
	void *user;	   /* of the listener or QP */
	char peer[64];	   /* its address, as text */
	char message[256]; /* what happened, in one line */
	uint32_t tag;	   /* for MROCE_EVENT_QP_ERROR, the one that the error arose on */
	uint32_t port;
	int32_t error;		/* what mroce_qp_connect() would have returned */
	uint32_t flags;		/* enum mroce_event_flag */
	struct mroce_path path; /* of a request, or of the QP's connection */
	/*
	 * Of a request or MROCE_EVENT_CONNECTED: the addresses that were called from and called.
	 * They differ from the path's only within a host.
	 */
	struct mroce_address source;
	struct mroce_address destination;
};

/*
 * Returns 1 with the next event, or 0 if none came in time. A negative timeout is for ever.
 * Events of objects that have been destroyed are dropped. Errors: -EINTR, -EINVAL.
 */
MROCE_API int mroce_event_wait(struct mroce_context *context, struct mroce_event *event,
			       int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
