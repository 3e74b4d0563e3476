# shellcheck shell=bash
# Failures that scripts/soak can cause on purpose, to show that it notices them.
# shellcheck disable=SC2034,SC2154 # the variables are shared with the soak's other parts

PLANTS=(byte hang crash report error progress growth)

is_sending() {
	stats "$1" | jq -e 'any(.qps[]; .packets_sent > 0)' >/dev/null
}

start_victim() {
	start_transfer a e 4 "$1" 'read --memory mapped' --size 8M --depth 1
	await "a transfer to begin" is_sending a
}

# One byte of what the server offers for reading, which is in its largest piece of memory.
plant_byte() {
	local range start largest=0 place old memory=/proc/${SERVER[e]}/mem
	start_victim "$patience"
	while read -r range _; do
		start=$((16#${range%-*}))
		((16#${range#*-} - start <= largest)) ||
			largest=$((16#${range#*-} - start)) place=$((start + (4 << 20)))
	done < <(grep mroce-memory "/proc/${SERVER[e]}/maps")
	old=$(dd if="$memory" bs=1 skip="$place" count=1 status=none | od -An -tu1)
	printf %b "\\0$(printf %o $((old ^ 1)))" | dd of="$memory" bs=1 seek="$place" conv=notrunc status=none
	finish_transfers
}

plant_hang() {
	start_transfer a e 4 1 'write --memory mapped'
	kill -STOP "$STARTED_PID"
	finish_transfers
}

plant_crash() {
	prlimit --pid "${DAEMON[a]}" --core=0
	kill -ABRT "${DAEMON[a]}"
}

# Under a sanitizer this draws a report, and is otherwise a crash.
plant_report() {
	prlimit --pid "${DAEMON[a]}" --core=0
	kill -SEGV "${DAEMON[a]}"
}

# A death that is not in the books.
plant_error() {
	start_victim "$patience"
	server_restart e
	finish_transfers
}

plant_progress() {
	AT_ONCE=1
	KINDS=('atomic --memory mapped')
}

holds_qps() {
	stats "$1" | jq -e ".in_use.qps >= $2" >/dev/null
}

# A client that never leaves is, to its daemon, like a leak.
plant_growth() {
	launch leak exec a mroce perf write "${ADDRESS[e4]}" --size 1K --depth 1 --qps 1024 \
		--start-at $((EPOCHSECONDS + 3000))
	await "the QPs that stand for a leak" holds_qps e 1024
	FAULTS=(change_loss)
}
