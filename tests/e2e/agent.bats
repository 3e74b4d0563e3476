#!/usr/bin/env bats
# The conformance agent's verbs and guards. It runs on b, and connects its own QPs to each other.
# shellcheck disable=SC2016 # the variables are for the shells that it runs

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

BAD='error errno=EBADMSG'
OVER='error errno=EDQUOT'
RELAY='exec 4<>"/dev/tcp/$0/$1" || exit
	while IFS= read -r line; do echo "$line" >&4 && read -r line <&4 && echo "$line" || exit; done'

setup() {
	lab up --mtu 9000
	daemon_up b
}

# agent_up ADDRESS [OPTION...]: sets PORT.
agent_up() {
	start_job agent b mroce conform agent --listen "$@"
	eventually grep -q '^listening on' "$BATS_TEST_TMPDIR/agent.out"
	PORT=$(sed 's/.*://' "$BATS_TEST_TMPDIR/agent.out")
}

# dial ADDRESS: from a. Later lines go to this connection, and CALLER is the process that holds it.
dial() {
	local pipe=$BATS_TEST_TMPDIR/pipe-$((++DIALLED))
	mkfifo "$pipe.in" "$pipe.out"
	"$LAB_SCRIPT" exec "$LAB" a bash -c "$RELAY" "$1" "$PORT" <"$pipe.in" >"$pipe.out" 3>&- &
	CALLER=$!
	exec {TO_AGENT}>"$pipe.in" {FROM_AGENT}<"$pipe.out"
}

# ask LINE [GLOB]: sets ANSWER.
ask() {
	echo "$1" >&"$TO_AGENT"
	read -r -t "$PATIENCE" -u "$FROM_AGENT" ANSWER
	matches "$ANSWER" "${2:-ok*}"
}

# Of the last answer.
value() {
	local rest=${ANSWER#* "$1"=}
	echo "${rest%% *}"
}

# make_pair [KEY...]: qp, and peer with a CQ of its own. Sets QPN, PEER and REMOTE.
make_pair() {
	ask "qp $*"
	QPN=$(value qpn)
	ask 'cq name=far'
	ask "qp name=peer cq=far $*"
	PEER=$(value qpn)
	ask region
	ask 'region name=target'
	REMOTE="raddr=$(value addr) rkey=$(value rkey)"
}

# connect_pair ADDRESS [KEY...]
connect_pair() {
	ask "connect dest_qpn=$PEER dgid=$*"
	ask "connect qp=peer dest_qpn=$QPN dgid=$*"
}

@test "work: every operation is posted as asked, and its completion and memory are reported" {
	agent_up "$B4" --remap
	dial "$B4"
	ask device "ok protocol=1 name=mroce0 * address=$B4 port=1 *"
	make_pair inline=64
	grep -q bpf-map "/proc/${JOB[agent]}/maps"
	connect_pair "$B4" sq_csn=0xfffe sq_msn=0xffff rq_psn=0xfffeffff
	ask query "ok state=rts qpn=$QPN dest_qpn=$PEER mtu=1024 sq_psn=$((0xfffeffff)) *"
	holds "$(stats b)" '.qps | length == 2 and all(.profile == "conformance")'

	ask 'fill seed=249'
	ask 'read length=4' 'ok hex=fafb0102'
	ask "send op=write length=3000 count=2 signal=0 $REMOTE" 'ok posted=2 id=1'
	ask 'check region=target length=6000 seed=249 timeout=60000' 'ok match=1'
	ask 'check region=target offset=5000 length=1010 seed=249 from=5000' \
		'ok match=0 at=6000 expected=226 seen=0 wrong=10'

	ask 'recv qp=peer region=target offset=8192 count=4' 'ok posted=4 id=1'
	ask 'send op=send_imm imm=0x1020 sge=0:10,region:10:20 inline=1 count=2'
	ask "send op=write_imm imm=7 length=5 fence=1 $REMOTE"
	ask "send op=read_imm imm=8 offset=65536 length=6 fence=1 id=99 $REMOTE"
	ask 'poll cq=far count=4 timeout=60000' 'ok count=4 id=1,2,3,4 status=success,success,success,success op=recv,recv,recv_write_imm,recv_read_imm length=30,30,5,6 imm=0x1020,0x1021,0x7,0x8 *qp=peer,*'
	ask 'poll count=4 timeout=60000' 'ok count=4 id=3,4,5,99 * op=send,send,write,read *'
	ask 'check region=target offset=12288 length=30 seed=249 from=30' 'ok match=1'

	ask 'write region=target u64=40'
	ask "send op=fetch_add add=2 $REMOTE"
	ask "send op=compare_swap compare=42 swap=5 offset=8 fence=1 $REMOTE"
	ask 'poll count=2 timeout=60000' 'ok count=2 * op=fetch_add,compare_swap *'
	ask 'read offset=8' 'ok hex=* u64=42'
	ask 'read region=target' 'ok hex=* u64=5'
	ask 'poll timeout=0' 'ok count=0'

	ask 'region name=moved iova=0x5000 length=100 access=write' 'ok addr=0x5000 *'
	ask "send op=write offset=100 length=8 raddr=0x5004 rkey=$(value rkey)"
	ask 'poll timeout=60000' 'ok count=1 * status=success *'
	ask 'read region=moved length=6' 'ok hex=000000006364'

	ask 'deregister region=target'
	ask "send op=write $REMOTE"
	ask 'poll timeout=60000' 'ok count=1 * status=rem_access_err op=none *'
	ask 'event type=qp_fatal timeout=60000' 'ok type=qp_fatal object=*'
	ask 'event type=cq_err timeout=0' 'ok type=none'
	ask 'read region=target' 'ok hex=* u64=5'
}

@test "objects: tags, SRQs and RC, over IPv6, and what the device refuses" {
	agent_up "[$B6]:0"
	dial "$B6"
	ask device "* address=$B6 *"
	ask gids "ok count=* address=$B4,$B6*"
	make_pair
	ask 'srq limit=2'
	ask 'tag tag=3' "ok qpn=$((3 << 24 | QPN)) *"
	ask 'tag name=far-tag qp=peer tag=3 cq=far srq=srq'
	ask 'modify qp=tag sq_msn=9'
	ask 'modify qp=far-tag rq_msn=9'
	ask 'connect state=init'
	ask 'modify dgid=pool'
	ask "modify sgid=pool dgid=$B6"
	connect_pair "$B6" mtu=8192
	ask query '* mtu=8192 *'
	ask 'recv srq=srq region=target count=2'
	ask 'send qp=tag'
	ask 'poll cq=far timeout=60000' 'ok count=1 * status=success op=recv length=64 * qp=far-tag *'
	ask 'event timeout=60000' 'ok type=srq_limit_reached object=srq'

	ask 'tag name=late tag=4' 'error errno=E* ibv_create_qp_ex: *'
	ask 'destroy name=far' 'error errno=EBUSY *'
	ask 'qp name=rc type=rc send_depth=4'
	ask 'modify qp=rc state=rts' 'error errno=EINVAL ibv_modify_qp: *'
	ask 'connect qp=rc dest_qpn=5'
	ask 'send qp=rc count=1000' 'error errno=ENOMEM [1-9]* of 1000 were posted: *'
	ask 'modify qp=rc state=err'
	ask 'query qp=rc' 'ok state=err *'
	ask 'destroy name=rc'
	ask 'query qp=rc' "$BAD there is no qp named 'rc'"
}

@test "features: what the device lacks is answered as unsupported" {
	cc -shared -fPIC -o "$BATS_TEST_TMPDIR/no-srq.so" -include errno.h -x c - \
		<<<'void *ibv_create_srq(void) { errno = EOPNOTSUPP; return 0; }'
	ASAN_OPTIONS=${ASAN_OPTIONS:-}:verify_asan_link_order=0 LD_PRELOAD=$BATS_TEST_TMPDIR/no-srq.so \
		agent_up "$B4"
	dial "$B4"
	ask srq 'unsupported ibv_create_srq: *'
	ask 'qp name=srq'
}

@test "guards: a bad line or an excess gets an error, does nothing, and ends nothing" {
	agent_up "$B4"
	dial "$B4"
	ask '' "$BAD the line is empty"
	ask $'qp \001' "$BAD *not ASCII text"
	ask dance "$BAD there is no verb 'dance'"
	ask 'qp name' "$BAD 'name' is not KEY=VALUE"
	ask 'qp sges=1 sges=2' "$BAD sges is given twice"
	ask 'qp colour=red' "$BAD qp does not take colour here"
	ask 'qp type=ud' "$BAD type cannot be 'ud'; it takes driver rc"
	ask 'qp name=a,b' "$BAD a name is *"
	for number in -1 1x 0x 0x0x1 18446744073709551616; do
		ask "region iova=$number" "$BAD iova takes a number *"
	done
	holds "$(stats b)" '.qps == []'

	ask 'qp inline=64'
	ask qp "$BAD the name 'qp' is taken*"
	ask connect "$BAD connect needs dest_qpn"
	ask 'connect dest_qpn=1 dgid=there' "$BAD dgid takes *"
	ask 'connect dest_qpn=1 sgid=192.0.2.9' 'error errno=EADDRNOTAVAIL *'
	ask query 'ok state=reset *'
	ask 'fill region=qp byte=1' "$BAD there is no region named 'qp'"

	ask 'region length=100'
	ask 'fill byte=1 length=4196'
	ask 'write hex=abc' "$BAD hex takes two digits*"
	for line in 'fill byte=1 length=4197' 'check byte=1 offset=0xffffffff length=2' \
		'read offset=4190' 'write offset=4196 hex=00' 'send inline=1 offset=4190' \
		'send inline=1 count=2 stride=0xffffffff' 'recv sge=0:1,4196:1'; do
		ask "$line" "$BAD *passes the end of 'region', at 100"
	done
	for line in 'region name=big length=0x40000000' 'cq name=big depth=65537' 'poll count=257' \
		'qp name=big send_depth=65536 inline=4097' 'poll timeout=60001' 'read length=4097' \
		'send count=4097 stride=0' "send sge=$(printf '0:1,%.0s' {1..16})0:1" \
		"qp $(printf 'k%d=1 ' {1..49})" "$(printf '%16385s' device)"; do
		ask "$line" "$OVER *at most*"
	done
	ask "$(printf '%16384s' device)"

	on a bash -c 'exec 4<>"/dev/tcp/$0/$1"; printf "pd name=%d\n" {1..257} >&4; head -n 257 <&4' \
		"$B4" "$PORT" | uniq -c >"$BATS_TEST_TMPDIR/answers"
	matches "$(xargs <"$BATS_TEST_TMPDIR/answers")" "256 ok 1 $OVER * 256 objects"
	matches "$(on a bash -c 'for _ in {1..64}; do exec {fd}<>"/dev/tcp/$0/$1"; done; cat <&"$fd"' \
		"$B4" "$PORT")" "$OVER the agent has too many connections"
	ask query
}

@test "connections: each has its own names, and one that drops in a wait frees its objects" {
	agent_up "$B4"
	dial "$B4"
	ask qp
	ask 'region length=0x30000000'
	echo 'poll timeout=60000' >&"$TO_AGENT"
	local first=$CALLER
	dial "$B4"
	ask query "$BAD there is no qp *"
	ask qp
	ask 'region length=0x30000000' "$OVER all connections together *"
	reports b '.qps | length == 2'
	kill -KILL "$first"
	PATIENCE=20 eventually reports b '.qps | length == 1'
	eventually ask 'region length=0x30000000'
}

@test "listening: only where it is told to, and never by default" {
	fails_with 2 'no default address' b mroce conform agent
	fails_with 2 'no default address' b mroce-conform-agent
	fails_with 2 'unknown command' b mroce conform dance
	for address in '' 0 localhost :2768 "$B4:" "$B4:65536" "[$B6" "[$B6]1"; do
		fails_with 2 'takes an IP address' b mroce conform agent --listen "$address"
	done
	fails_with 1 'cannot listen on 192.0.2.9' b mroce conform agent --listen 192.0.2.9
	fails_with 1 "no profile*'odd'" b mroce conform agent --listen "$B4" --profile odd
	fails_with 1 "no device 'odd'" b mroce run mroce-conform-agent --listen "$B4" --device odd
	agent_up "$B4"
	matches "$(on b ss -Hltnp | awk '/mroce-conform/ { print $4 }')" "$B4:2768"
}

@test "alone: its folder builds with one command, and needs only libibverbs and libc" {
	cp "$PROJECT_ROOT"/user/conform/agent/*.[ch] "$BATS_TEST_TMPDIR"
	cd "$BATS_TEST_TMPDIR"
	cc -Werror -pthread -o alone ./*.c -libverbs
	matches "$(readelf --dynamic alone | sed -n 's/.*NEEDED.*\[\(.*\)]/\1/p' | xargs)" \
		'libibverbs.so.1 libc.so.6'
	run -1 grep -i mroce <(readelf --dynamic "$BUILD_DIR/bin/mroce-conform-agent")
	fails_with 1 'there is no RDMA device' b "$PWD/alone" --listen "$B4"
}
