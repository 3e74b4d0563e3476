/*
 * Every switch of the lab's fabric. A packet is taken from lane to lane in one run, until it
 * reaches its host or has to wait. It waits in a class of an HTB, with its lane in tc_index, and
 * fabric_resume takes it on from there.
 *
 * What is sent on is always a clone, which belongs to no socket. The original would hold its
 * sender back for as long as it was queued, which no switch can do.
 */
#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "common.bpf.h"
#include "fabric.h"

enum {
	MAX_HOPS = 4,
	NO_LANE = FABRIC_LANES,
	NO_LINK = FABRIC_LINKS,
	HELD = 0x8000, /* in tc_index: the packet has crossed its lane, and mark says when it is due
			*/
	HTB_HANDLE = 0x10000,
	ARP_TARGET = ETH_HLEN + 24,
	ND_TARGET = ETH_HLEN + sizeof(struct ipv6hdr) + 8,
	IP_FRAGMENT = 0x3fff,
};

#define STUCK_QUEUE_NS 1000000000

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct fabric_shape);
} fabric_shape SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, FABRIC_LANES);
	__type(key, __u32);
	__type(value, struct fabric_settings);
} fabric_settings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, FABRIC_LANES);
	__type(key, __u32);
	__type(value, struct fabric_traffic);
} fabric_traffic SEC(".maps");

struct packet {
	__u32 exit;  /* the link of the port that it is for, or NO_LINK */
	__u32 hash;  /* of its addresses, protocol and ports */
	__u32 is_ip; /* ARP and neighbour discovery are not, and skip the queues and the faults */
	__u32 ecn;
};

static __always_inline void count(struct fabric_traffic *traffic, enum fabric_count what)
{
	__sync_fetch_and_add(&traffic->counts[what], 1);
}

static __always_inline __u32 now_us(void)
{
	return (__u32)(bpf_ktime_get_ns() / 1000);
}

/* Not linear, or consecutive ports would be spread more evenly than a real switch spreads them. */
static __always_inline __u32 mix(__u32 hash, __u32 word)
{
	__u64 product = (__u64)(hash ^ word) * 0x9e3779b97f4a7c15;

	return (__u32)((product ^ product >> 29) * 0xbf58476d1ce4e5b9 >> 32);
}

static __always_inline __u32 word_at(const struct __sk_buff *skb, __u32 offset)
{
	__u32 word = 0;

	bpf_skb_load_bytes(skb, offset, &word, sizeof(word));
	return bpf_ntohl(word);
}

/* MAC and IP addresses both hold the port, and the host counted from 1. */
static __always_inline __u32 link_of(__u32 port, __u32 host_number)
{
	__u32 host = (host_number & 0xff) - 1;

	port &= 0xff;
	return port < FABRIC_MAX && host < FABRIC_MAX ? fabric_host_link(host, port) : NO_LINK;
}

static __always_inline void hash_ports(const struct __sk_buff *skb, struct packet *packet,
				       __u8 protocol, __u32 offset)
{
	if (protocol == IPPROTO_UDP || protocol == IPPROTO_TCP)
		packet->hash = mix(packet->hash + protocol, word_at(skb, offset));
}

static __always_inline void parse_ip4(const struct __sk_buff *skb, struct packet *packet)
{
	struct iphdr ip4;

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip4, sizeof(ip4)))
		return;
	packet->is_ip = true;
	packet->ecn = ip4.tos & ECN_MASK;
	packet->hash = mix(mix(0, ip4.saddr), ip4.daddr);
	if (!(ip4.frag_off & bpf_htons(IP_FRAGMENT)))
		hash_ports(skb, packet, ip4.protocol, ETH_HLEN + ip4.ihl * 4U);
}

static __always_inline void parse_ip6(const struct __sk_buff *skb, struct packet *packet)
{
	struct ipv6hdr ip6;
	__u32 type = word_at(skb, ETH_HLEN + sizeof(ip6)) >> 24;

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip6, sizeof(ip6)))
		return;
	if (ip6.nexthdr == IPPROTO_ICMPV6 && type >= ND_ROUTER_SOLICIT && type <= ND_REDIRECT) {
		if (type == ND_NEIGHBOUR_SOLICIT && packet->exit == NO_LINK)
			packet->exit =
				link_of(word_at(skb, ND_TARGET + 4), word_at(skb, ND_TARGET + 12));
		return;
	}
	packet->is_ip = true;
	packet->ecn = (ip6.flow_lbl[0] >> IPV6_ECN_SHIFT) & ECN_MASK;
	for (int i = 0; i < 4; i++)
		packet->hash = mix(mix(packet->hash, ip6.saddr.in6_u.u6_addr32[i]),
				   ip6.daddr.in6_u.u6_addr32[i]);
	hash_ports(skb, packet, ip6.nexthdr, ETH_HLEN + sizeof(ip6));
}

/* Nothing is flooded: a request for an address goes to the one port that could have it. */
__noinline int parse(struct __sk_buff *skb, struct packet *packet)
{
	__u32 mac_end = word_at(skb, 2), target;

	if (!packet)
		return 0;
	packet->exit = word_at(skb, 0) == 0x02000002 ? link_of(mac_end >> 8, mac_end) : NO_LINK;
	if (skb->protocol == bpf_htons(ETH_P_IP)) {
		parse_ip4(skb, packet);
	} else if (skb->protocol == bpf_htons(ETH_P_IPV6)) {
		parse_ip6(skb, packet);
	} else if (skb->protocol == bpf_htons(ETH_P_ARP) && packet->exit == NO_LINK) {
		target = word_at(skb, ARP_TARGET);
		packet->exit = link_of(target >> 8, target);
	}
	return 0;
}

static __always_inline void mark(struct __sk_buff *skb, struct packet *packet,
				 struct fabric_traffic *traffic)
{
	if (packet->ecn == ECN_NOT_CAPABLE || packet->ecn == ECN_CE)
		return;
	/* The header has to be the packet's own, and in its first buffer. */
	bpf_skb_pull_data(skb, skb->len);
	if (bpf_skb_ecn_set_ce(skb)) {
		packet->ecn = ECN_CE;
		count(traffic, FABRIC_MARKED);
	}
}

static __always_inline void corrupt(struct __sk_buff *skb, struct fabric_traffic *traffic)
{
	__u32 bit = bpf_get_prandom_u32() % ((skb->len - ETH_HLEN) * 8);
	__u32 offset = ETH_HLEN + bit / 8;
	__u8 byte = 0;

	if (bpf_skb_load_bytes(skb, offset, &byte, 1))
		return;
	byte ^= (__u8)(1 << bit % 8);
	if (bpf_skb_store_bytes(skb, offset, &byte, 1, 0))
		return;
	bpf_csum_level(skb, BPF_CSUM_LEVEL_RESET); /* GRO has vouched for the checksum */
	count(traffic, FABRIC_CORRUPTED);
}

static __always_inline bool put_in_class(struct __sk_buff *skb, __u32 class, __u32 index,
					 __u32 note)
{
	skb->priority = HTB_HANDLE | class;
	skb->tc_index = index;
	skb->mark = note;
	return !bpf_clone_redirect(skb, FABRIC_QUEUE_IN, 0);
}

/*
 * The near end of a lane. Returns true if the packet goes straight on.
 *
 * A queued packet carries the count of bytes that entered up to its end, so its leaving corrects
 * the backlog for any that the kernel lost. If all were lost, one more is let in after a while.
 */
__noinline int enter(struct __sk_buff *skb, struct packet *packet, __u32 lane)
{
	const struct fabric_settings *settings = bpf_map_lookup_elem(&fabric_settings, &lane);
	struct fabric_traffic *traffic = bpf_map_lookup_elem(&fabric_traffic, &lane);
	__u32 backlog, bytes = skb->len;
	__u64 now;

	if (!packet || !settings || !traffic)
		return false;
	if (!settings->rate || !packet->is_ip)
		return true;

	now = bpf_ktime_get_ns();
	backlog = fabric_backlog(traffic);
	if (backlog && backlog + bytes > settings->queue_bytes &&
	    (__s64)(now - traffic->last_entry_ns) < STUCK_QUEUE_NS) {
		count(traffic, FABRIC_OVERFLOWED);
		return false;
	}
	if (backlog >= fabric_ecn_bytes(settings))
		mark(skb, packet, traffic);
	traffic->last_entry_ns = now;
	if (!put_in_class(skb, FABRIC_CLASS_FIRST_LANE + lane, lane,
			  __sync_fetch_and_add(&traffic->entered, bytes) + bytes))
		count(traffic, FABRIC_OVERFLOWED);
	return false;
}

/* The far end of a lane. Returns true if the packet goes straight on. */
__noinline int arrive(struct __sk_buff *skb, struct packet *packet, __u32 lane)
{
	const struct fabric_settings *settings = bpf_map_lookup_elem(&fabric_settings, &lane);
	struct fabric_traffic *traffic = bpf_map_lookup_elem(&fabric_traffic, &lane);

	if (!packet || !settings || !traffic)
		return false;
	if (settings->state != FABRIC_UP) {
		count(traffic, FABRIC_BLACKHOLED);
		return false;
	}
	if (packet->is_ip && strikes(settings->threshold[LAB_LOSS])) {
		count(traffic, FABRIC_DROPPED);
		return false;
	}
	count(traffic, FABRIC_PACKETS);
	__sync_fetch_and_add(&traffic->counts[FABRIC_BYTES], skb->len);
	if (!packet->is_ip)
		return true;

	if (strikes(settings->threshold[LAB_MARK]))
		mark(skb, packet, traffic);
	if (strikes(settings->threshold[LAB_CORRUPT]))
		corrupt(skb, traffic);
	if (strikes(settings->threshold[LAB_DUPLICATE]) &&
	    put_in_class(skb, FABRIC_CLASS_DIRECT, HELD | lane, now_us()))
		count(traffic, FABRIC_DUPLICATED);
	if (strikes(settings->reorder_threshold) &&
	    put_in_class(skb, FABRIC_CLASS_HOLD, HELD | lane, now_us() + settings->reorder_us)) {
		count(traffic, FABRIC_REORDERED);
		return false;
	}
	return true;
}

__noinline int is_down(__u32 link)
{
	__u32 lane = fabric_lane(link, FABRIC_UPLINK);
	const struct fabric_settings *settings = bpf_map_lookup_elem(&fabric_settings, &lane);

	return !settings || settings->state == FABRIC_DOWN;
}

/*
 * ECMP, as the spine that scores highest for this hash among those with a way to the other leaf.
 * So when a link goes down, only its own flows move, and they spread over the rest.
 */
__noinline __u32 choose_uplink(__u32 plane, __u32 from_leaf, __u32 to_leaf, __u32 spines,
			       __u32 hash)
{
	__u32 lane = NO_LANE, best = 0;

	for (__u32 spine = 0; spine < FABRIC_MAX && spine < spines; spine++) {
		__u32 link = fabric_spine_link(plane, from_leaf, spine), score = mix(hash, link);

		if (score >= best && !is_down(link) &&
		    !is_down(fabric_spine_link(plane, to_leaf, spine))) {
			best = score;
			lane = fabric_lane(link, FABRIC_UPLINK);
		}
	}
	return lane;
}

/* What the switch at the far end of a lane does with the packet. */
__noinline __u32 next_lane(const struct packet *packet, __u32 lane)
{
	__u32 key = 0, link = lane / FABRIC_DIRECTIONS, host, port, plane, leaf, from_leaf;
	const struct fabric_shape *shape = bpf_map_lookup_elem(&fabric_shape, &key);

	if (!packet || !shape)
		return NO_LANE;
	host = packet->exit % FABRIC_MAX;
	port = packet->exit / FABRIC_MAX;
	if (host >= shape->hosts || port >= shape->ports)
		return NO_LANE;
	plane = port % shape->planes;
	leaf = host % shape->leaves;

	if (link < FABRIC_HOST_LINKS) {
		if (link / FABRIC_MAX % shape->planes != plane || link == packet->exit)
			return NO_LANE;
		from_leaf = link % FABRIC_MAX % shape->leaves;
		if (from_leaf != leaf)
			return choose_uplink(plane, from_leaf, leaf, shape->spines, packet->hash);
	} else if (lane % FABRIC_DIRECTIONS == FABRIC_UPLINK) {
		return fabric_lane(fabric_spine_link(plane, leaf, link % FABRIC_MAX),
				   FABRIC_DOWNLINK);
	}
	return fabric_lane(packet->exit, FABRIC_DOWNLINK);
}

/* Takes on a packet that has crossed `lane`. */
static __always_inline void travel(struct __sk_buff *skb, struct packet *packet, __u32 lane)
{
	for (int hop = 0; hop < MAX_HOPS; hop++) {
		__u32 link = lane / FABRIC_DIRECTIONS, next;
		struct fabric_traffic *traffic;

		if (link < FABRIC_HOST_LINKS && lane % FABRIC_DIRECTIONS == FABRIC_DOWNLINK) {
			bpf_clone_redirect(skb, FABRIC_FIRST_PORT + link, 0);
			return;
		}
		next = next_lane(packet, lane);
		if (next == NO_LANE) {
			__u32 key = lane;

			traffic = bpf_map_lookup_elem(&fabric_traffic, &key);
			if (traffic)
				count(traffic, FABRIC_UNROUTABLE);
			return;
		}
		lane = next;
		if (!enter(skb, packet, lane) || !arrive(skb, packet, lane))
			return;
	}
}

SEC("tc")
int fabric_receive(struct __sk_buff *skb)
{
	__u32 lane = fabric_lane(skb->ifindex - FABRIC_FIRST_PORT, FABRIC_UPLINK);
	struct packet packet = {0};

	parse(skb, &packet);
	if (packet.exit != NO_LINK && enter(skb, &packet, lane) && arrive(skb, &packet, lane))
		travel(skb, &packet, lane);
	return TC_ACT_STOLEN;
}

SEC("tc")
int fabric_resume(struct __sk_buff *skb)
{
	__u32 index = skb->tc_index, lane = index & (HELD - 1), note = skb->mark;
	struct fabric_traffic *traffic = bpf_map_lookup_elem(&fabric_traffic, &lane);
	struct packet packet = {0};

	if (!traffic)
		return TC_ACT_SHOT;
	if (index & HELD) {
		if ((__s32)(note - now_us()) > 0 &&
		    put_in_class(skb, FABRIC_CLASS_HOLD, index, note))
			return TC_ACT_STOLEN;
	} else if ((__s32)(note - traffic->left) > 0) {
		traffic->left = note;
	}
	parse(skb, &packet);
	if (index & HELD || arrive(skb, &packet, lane))
		travel(skb, &packet, lane);
	return TC_ACT_STOLEN;
}

char fabric_license[] SEC("license") = "Dual BSD/GPL";
