/*
 * The lab's network: a wire or a gateway between two ports that loses, duplicates, corrupts and
 * marks IP packets. XDP does all of it but duplication, which only tc can do to a multi-buffer
 * frame.
 */
#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/if_packet.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "common.bpf.h"
#include "forwarder.h"

extern __u32 LINUX_KERNEL_VERSION __kconfig;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, LAB_MAX_IFINDEX);
	__type(key, __u32);
	__type(value, struct lab_port);
} lab_ports SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct lab_counts);
} lab_counts SEC(".maps");

/* At most one of ip4 and ip6 is set; neither for ARP, neighbour discovery and whatever else. */
struct headers {
	struct ethhdr *eth;
	struct iphdr *ip4;
	struct ipv6hdr *ip6;
};

static __always_inline void count(enum lab_count what)
{
	__u32 key = 0;
	struct lab_counts *counts = bpf_map_lookup_elem(&lab_counts, &key);

	if (counts)
		counts->frames[what]++;
}

static __always_inline bool is_neighbour_discovery(const struct ipv6hdr *ip6, const void *end)
{
	const __u8 *type = (const __u8 *)(ip6 + 1);

	return ip6->nexthdr == IPPROTO_ICMPV6 && (const void *)(type + 1) <= end &&
	       *type >= ND_ROUTER_SOLICIT && *type <= ND_REDIRECT;
}

/* Returns false for a frame too short for an Ethernet header. */
static __always_inline bool parse(const struct xdp_md *ctx, struct headers *headers)
{
	void *end = (void *)(long)ctx->data_end;
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct iphdr *ip4 = (void *)(eth + 1);
	struct ipv6hdr *ip6 = (void *)(eth + 1);

	if ((void *)(eth + 1) > end)
		return false;
	headers->eth = eth;
	if (eth->h_proto == bpf_htons(ETH_P_IP) && (void *)(ip4 + 1) <= end)
		headers->ip4 = ip4;
	else if (eth->h_proto == bpf_htons(ETH_P_IPV6) && (void *)(ip6 + 1) <= end &&
		 !is_neighbour_discovery(ip6, end))
		headers->ip6 = ip6;
	return true;
}

static __always_inline bool is_ip(const struct headers *headers)
{
	const void *ip = headers->ip4 ? (const void *)headers->ip4 : headers->ip6;

	barrier_var(ip); /* or clang tests the OR of two pointers, which the verifier forbids */
	return ip;
}

/* Accounts for a 16-bit word of the header having grown by `growth`, in ones' complement. */
static __always_inline void adjust_checksum(struct iphdr *ip4, __u16 growth)
{
	__u32 sum = (__u32)(__u16)~bpf_ntohs(ip4->check) + growth;

	ip4->check = bpf_htons((__u16) ~(sum + (sum >> 16)));
}

static __always_inline bool same_mac(const __u8 *a, const __u8 *b)
{
	__u8 difference = 0;

	for (int i = 0; i < ETH_ALEN; i++)
		difference |= a[i] ^ b[i];
	return !difference;
}

/* Readdresses the frame for its next hop. Returns false if the namespace's stack must take it. */
static __always_inline bool route(struct xdp_md *ctx, const struct lab_port *port,
				  const struct headers *headers)
{
	struct bpf_fib_lookup fib = {.ifindex = ctx->ingress_ifindex};

	if (headers->ip4 && headers->ip4->ttl > 1) {
		fib.family = AF_INET;
		fib.ipv4_src = headers->ip4->saddr;
		fib.ipv4_dst = headers->ip4->daddr;
	} else if (headers->ip6 && headers->ip6->hop_limit > 1) {
		fib.family = AF_INET6;
		__builtin_memcpy(fib.ipv6_src, &headers->ip6->saddr, sizeof(fib.ipv6_src));
		__builtin_memcpy(fib.ipv6_dst, &headers->ip6->daddr, sizeof(fib.ipv6_dst));
	} else {
		return false;
	}
	if (bpf_fib_lookup(ctx, &fib, sizeof(fib), 0) != BPF_FIB_LKUP_RET_SUCCESS ||
	    fib.ifindex != port->peer)
		return false;

	__builtin_memcpy(headers->eth->h_dest, fib.dmac, ETH_ALEN);
	__builtin_memcpy(headers->eth->h_source, fib.smac, ETH_ALEN);
	if (headers->ip4) {
		headers->ip4->ttl--;
		adjust_checksum(headers->ip4, (__u16)~0x100);
	} else if (headers->ip6) {
		headers->ip6->hop_limit--;
	}
	return true;
}

static __always_inline void mark(const struct headers *headers)
{
	__u8 ecn = ECN_NOT_CAPABLE;

	if (headers->ip4)
		ecn = headers->ip4->tos & ECN_MASK;
	else if (headers->ip6)
		ecn = (headers->ip6->flow_lbl[0] >> IPV6_ECN_SHIFT) & ECN_MASK;
	if (ecn == ECN_NOT_CAPABLE || ecn == ECN_CE)
		return;

	if (headers->ip4) {
		headers->ip4->tos |= ECN_CE;
		adjust_checksum(headers->ip4, ECN_CE - ecn);
	} else if (headers->ip6) {
		headers->ip6->flow_lbl[0] |= ECN_CE << IPV6_ECN_SHIFT;
	}
	count(LAB_MARKED);
}

static __always_inline void corrupt(struct xdp_md *ctx)
{
	__u32 bit = bpf_get_prandom_u32() % (((__u32)bpf_xdp_get_buff_len(ctx) - ETH_HLEN) * 8);
	__u32 offset = ETH_HLEN + bit / 8;
	__u8 byte = 0;

	if (bpf_xdp_load_bytes(ctx, offset, &byte, 1))
		return;
	byte ^= (__u8)(1 << bit % 8);
	if (!bpf_xdp_store_bytes(ctx, offset, &byte, 1))
		count(LAB_CORRUPTED);
}

static __always_inline int send_now(const struct lab_port *port)
{
	count(LAB_FORWARDED);
	return (int)bpf_redirect(port->peer, 0);
}

/*
 * XDP holds redirected frames back in a batch, which frames that go by tc would overtake. So when
 * some must go by tc, all do. Before Linux 6.3, XDP cannot redirect a multi-buffer frame.
 */
static __always_inline int send_in_order(const struct lab_port *port)
{
	if (port->threshold[LAB_DUPLICATE] || LINUX_KERNEL_VERSION < KERNEL_VERSION(6, 3, 0))
		return XDP_PASS;
	return send_now(port);
}

SEC("xdp.frags")
int lab_forward(struct xdp_md *ctx)
{
	__u32 ifindex = ctx->ingress_ifindex;
	const struct lab_port *port = bpf_map_lookup_elem(&lab_ports, &ifindex);
	struct headers headers = {0};

	if (!port || !port->peer)
		return XDP_PASS;
	if (!port->faulty && !port->routed)
		return send_in_order(port);
	if (!parse(ctx, &headers))
		return XDP_DROP;

	if (port->routed) {
		if (headers.eth->h_dest[0] & 1) /* multicast stays on its link */
			return XDP_PASS;
		if (!same_mac(headers.eth->h_dest, port->mac)) {
			count(LAB_REFUSED);
			return XDP_DROP;
		}
		if (!route(ctx, port, &headers))
			return XDP_PASS;
	} else if (!is_ip(&headers)) {
		return send_now(port);
	}
	if (strikes(port->threshold[LAB_LOSS])) {
		count(LAB_DROPPED);
		return XDP_DROP;
	}
	if (strikes(port->threshold[LAB_MARK]))
		mark(&headers);
	if (strikes(port->threshold[LAB_CORRUPT]))
		corrupt(ctx);
	return send_in_order(port);
}

/* Of what XDP passes, only the frames that route() readdressed are for another host. */
static __always_inline bool is_for_gateway(const struct __sk_buff *skb, const struct lab_port *port)
{
	return port->routed && skb->pkt_type != PACKET_OTHERHOST;
}

SEC("tc")
int lab_duplicate(struct __sk_buff *skb)
{
	__u32 ifindex = skb->ifindex;
	const struct lab_port *port = bpf_map_lookup_elem(&lab_ports, &ifindex);

	if (!port || !port->peer || is_for_gateway(skb, port))
		return TC_ACT_OK;
	if (strikes(port->threshold[LAB_DUPLICATE]) && !bpf_clone_redirect(skb, port->peer, 0))
		count(LAB_DUPLICATED);
	count(LAB_FORWARDED);
	return (int)bpf_redirect(port->peer, 0);
}

/* The kernel offers bpf_fib_lookup only to programs under a GPL-compatible licence. */
char lab_license[] SEC("license") = "Dual BSD/GPL";
