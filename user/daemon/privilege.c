#include "daemon/privilege.h"

#include <grp.h>
#include <linux/bpf.h>
#include <pwd.h>
#include <seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/group.h"
#include "proto/bits.h"

#define FIRST_UNPRIVILEGED_PORT 1024
/* Without CAP_PERFMON the kernel rounds each array of client memory up to a power of two. */
#define FOR_BPF (mrc_bit(CAP_BPF) | mrc_bit(CAP_PERFMON))
#define FOR_NETWORK (mrc_bit(CAP_NET_ADMIN) | mrc_bit(CAP_NET_RAW))

int privilege_find_account(const char *user, struct account *account)
{
	uint32_t number;

	*account = (struct account){geteuid(), getegid()};
	if (!user)
		return 0;

	const struct passwd *entry = getpwnam(user);

	if (!entry && !id_parse(user, &number))
		return FAIL(EINVAL, "there is no user '%s'; make one with: useradd --system %s",
			    user, user);
	entry = entry ? entry : getpwuid(number);
	*account = entry ? (struct account){entry->pw_uid, entry->pw_gid}
			 : (struct account){number, number};
	return 0;
}

static uint64_t read_effective(void)
{
	cap_t sets = cap_get_proc();
	uint64_t held = 0;

	for (cap_value_t bit = 0; sets && bit < cap_max_bits(); bit++) {
		cap_flag_value_t value = CAP_CLEAR;

		cap_get_flag(sets, bit, CAP_EFFECTIVE, &value);
		held |= (uint64_t)(value == CAP_SET) << bit;
	}
	cap_free(sets);
	return held;
}

static bool has_all(uint64_t held, uint64_t wanted)
{
	return (held & wanted) == wanted;
}

bool privilege_has(uint32_t capability)
{
	return read_effective() & mrc_bit(capability);
}

bool privilege_allows_xdp(void)
{
	uint64_t held = read_effective();

	return has_all(held, FOR_NETWORK) &&
	       (has_all(held, FOR_BPF) || held & mrc_bit(CAP_SYS_ADMIN));
}

/* All of these are for new client memory, new neighbours, or a port that is opened again. */
static uint64_t choose_kept(uint64_t held, struct privilege_needs needs)
{
	uint64_t wanted = needs.port < FIRST_UNPRIVILEGED_PORT ? mrc_bit(CAP_NET_BIND_SERVICE) : 0;

	if (needs.uses_xdp)
		wanted |= FOR_NETWORK | mrc_bit(CAP_IPC_LOCK) |
			  (has_all(held, FOR_BPF) ? FOR_BPF : mrc_bit(CAP_SYS_ADMIN));
	return held & wanted;
}

/* Without CAP_SETPCAP the set stays, but no_new_privs leaves no way to draw on it. */
static int clear_bounding_set(uint64_t held)
{
	for (cap_value_t bit = 0; held & mrc_bit(CAP_SETPCAP) && bit < cap_max_bits(); bit++) {
		if (cap_drop_bound(bit))
			return FAIL_ERRNO("cannot clear the bounding set of capabilities");
	}
	return 0;
}

static int become(struct account account)
{
	if (account.uid == geteuid())
		return 0;
	if (prctl(PR_SET_KEEPCAPS, 1) || setgroups(0, NULL) ||
	    setresgid(account.gid, account.gid, account.gid) ||
	    setresuid(account.uid, account.uid, account.uid) || prctl(PR_SET_KEEPCAPS, 0))
		return FAIL(errno,
			    "cannot become user %u: %m; start mroced as root, or omit --user",
			    account.uid);
	return 0;
}

/* An empty inheritable set empties the ambient one too. */
static int keep_only(uint64_t kept)
{
	cap_t sets = cap_init();

	for (cap_value_t bit = 0; sets && bit < cap_max_bits(); bit++) {
		cap_flag_value_t value = kept & mrc_bit((uint32_t)bit) ? CAP_SET : CAP_CLEAR;

		cap_set_flag(sets, CAP_PERMITTED, 1, &bit, value);
		cap_set_flag(sets, CAP_EFFECTIVE, 1, &bit, value);
	}

	int error = !sets || cap_set_proc(sets) ? FAIL_ERRNO("cannot give up capabilities") : 0;

	cap_free(sets);
	return error;
}

/* With CAP_BPF and CAP_PERFMON, either call could read all of the kernel's memory. */
static int forbid_tracing(void)
{
	const uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	int error = filter ? 0 : -ENOMEM;

	/* Or Linux would turn on a mitigation that slows the engine, if it was booted so. */
	if (filter)
		seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
	error = error ? error : seccomp_rule_add(filter, refuse, SCMP_SYS(perf_event_open), 0);
	error = error ? error
		      : seccomp_rule_add(filter, refuse, SCMP_SYS(bpf), 1,
					 SCMP_A0(SCMP_CMP_MASKED_EQ, UINT32_MAX, BPF_PROG_LOAD));
	error = error ? error : seccomp_load(filter);
	seccomp_release(filter);
	return error ? FAIL(-error, "cannot install a seccomp filter: %s", strerror(-error)) : 0;
}

int privilege_drop(struct account account, struct privilege_needs needs)
{
	uint64_t held = read_effective();
	int error = clear_bounding_set(held);

	error = error ? error : become(account);
	error = error ? error : keep_only(choose_kept(held, needs));
	if (!error && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		error = FAIL_ERRNO("cannot set no_new_privs");
	/* EINVAL is from a kernel that has no seccomp. */
	if (error || !needs.uses_xdp || (prctl(PR_GET_SECCOMP) < 0 && errno == EINVAL))
		return error;
	return forbid_tracing();
}

struct privilege_text privilege_describe(void)
{
	struct privilege_text out;
	uint64_t held = read_effective();
	const char *separator = "";

	snprintf(out.text, sizeof(out.text), "user %u with %s", geteuid(),
		 held ? "" : "no capabilities");
	for (; held; held &= held - 1, separator = ",") {
		char *name = cap_to_name(__builtin_ctzll(held));
		size_t length = strlen(out.text);

		snprintf(out.text + length, sizeof(out.text) - length, "%s%s", separator,
			 name ? name : "?");
		cap_free(name);
	}
	return out;
}
