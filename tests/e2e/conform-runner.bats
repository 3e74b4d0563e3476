#!/usr/bin/env bats
# mroce conform run itself: choosing cases, its reports, its language and its errors.

# shellcheck source=lib/conform.sh
. "$BATS_TEST_DIRNAME/lib/conform.sh"

setup() {
	kit_up --mtu 4200
}

target_up() {
	daemon_up_with b udp
	agent_up "$B4"
}

# add_case NAME LEVEL STATEMENT...: to my.cases, where the first case's statements begin on line 5.
add_case() {
	printf '%s\n' "case $1" "title <$1> & co" 'section 4.2.2' "level $2" "${@:3}" >>"$SCRATCH/my.cases"
	chmod a+r "$SCRATCH/my.cases"
}

# lists FILTER OPTION...
lists() {
	conform 0 --list --json "${@:2}"
	holds "$(jq .cases <<<"$REPORT")" "length > 0 and ($1)"
}

# refuses STATUS GLOB ARGUMENT...
refuses() {
	fails_with "$1" "$2" a "${CONFORM[@]}" run "${@:3}"
}

# rejects GLOB STATEMENT...
rejects() {
	rm -f "$SCRATCH/my.cases"
	add_case wrong MUST "${@:2}"
	refuses 2 "my.cases:$1" --list --file my.cases
}

# failed_with NAME GLOB
failed_with() {
	matches "$(jq -r --arg name "$1" '.failures[] | select(.name == $name) | .message' <<<"$REPORT")" "$2"
}

@test "list: by name, section and level, with no target" {
	conform 0 --list
	matches "$REPORT" '*4.2.2 *MUST *write-lands *A Write is placed*other_address=*'
	lists 'map(.name) == ["write-lands", "send-leaves"]' --case 'write-land?' --case send-leaves
	lists 'all(.name != "write-lands")' --exclude '*-lands'
	lists 'all(any(.sections[]; test("^4\\.2($|\\.)"))) and any(.section == "4.2.5")' --section 4.2
	lists 'all(.level == "MUST" and any(.sections[]; . == "4.2.2"))' --level must --section 4.2.2
	refuses 2 'no case matches --case nothing' --list --case write-lands --case nothing
	refuses 2 'no case matches --section 4.' --list --section 4.
	refuses 2 'no case is left' --list --case write-lands --exclude '*'
}

@test "reports: a table, JSON and JUnit, with a failure, its pcap and a skip" {
	target_up
	add_case bad MUST connect 'send write len=8' 'expect ack => status=0 cfsn=3|4'
	add_case good should connect 'send write' 'expect ack => acked(0)'
	add_case absent may 'skip no such feature on IPv{ip}'
	conform 1 "$B4" --file my.cases --junit out.xml
	matches "$REPORT" 'FAIL 4.2.2 *bad*seen cfsn=0*ok   4.2.2 *good*skip 4.2.2 *no such feature on IPv4*'
	matches "$REPORT" '*my.cases:7: expect ack =>*expected cfsn=\[3,4], seen cfsn=0*in kind=ack *'
	matches "$REPORT" '*conform-failures/bad.pcap*--list*--set*1 passed, 1 failed, 1 skipped, in *'
	matches "$(ls "$SCRATCH/conform-failures")" bad.pcap
	matches "$(tshark -r "$SCRATCH/conform-failures/bad.pcap" -T fields -e ip.src -e udp.dstport \
		-e udp.payload 2>/dev/null | xargs)" "192.0.2.1 2766 c6* $B4 2766 d1*"
	matches "$(<"$SCRATCH/out.xml")" '<?xml*tests="3" failures="1" errors="0" skipped="1"*'
	matches "$(<"$SCRATCH/out.xml")" '*name="bad"*<failure message="expected cfsn*ack =&#62;*<skipped *'
	conform 1 "$B4:2768" --file my.cases --json --jobs 3 --pcaps other
	holds "$REPORT" '.passed == 1 and .failed == 1 and .skipped == 1 and
		[.cases[].result] == ["failed", "passed", "skipped"] and
		(.failures | map({section, message, at, pcap})) == [{section: "4.2.2",
		message: "expected cfsn=[3,4], seen cfsn=0", at: "my.cases:7", pcap: "other/bad.pcap"}]'
	conform 0 "$B4" --file my.cases --case good --verbose
	matches "$ERRORS" '*good: target qp*good: > kind=write*good: < kind=ack*'
	conform 1 "$B4" --file my.cases --case absent
	is_one_line "$ERRORS" 'every case was skipped'
}

@test "language: what is true passes" {
	target_up
	add_case values MUST 'let n=2+3*4 l=(1|4..6) half=0.5' \
		'check n==14 -n/4==-3 n%4==2 1<<4==16 (6&3)==2 1.5ms==1500us 4K==0x1000 floor(half*5)==2' \
		'check 5==l 3!=l l==[1,4,5,6] l[-1]==6 l[1..2]==[4,5] l>0 count(3..2)==0 sum(l)==16' \
		'check distinct([3,1,3])==[3,1] sort([3,1])==reverse([3,1]) min(l,0)==0 l{(.>4)}==[5,6]' \
		'check before(65535,0) diff(1,65535)==2 u16(-1)==65535 (n>1 ? "a{n}" : b)=="a14" limit==7'
	add_case control MUST 'let total=0' 'for i in 1..9' 'if i==2' 'add by=10' 'elif i==4' break else \
		add end end 'repeat 2' add end 'while total<20' 'add by=4' end 'check total==22'
	add_case receiver MUST connect 'target send op=write length=3*mtu' 'collect data count=3 as all' \
		'ack all[0|2] hold=1 mark=1 => status=1 cfsn=0 maxfsn=2 sack=[2] ce=2 cdmsn=65535' \
		'ack all[1] => status=0 cfsn=2 cdmsn=0 ts=all[1].ts' 'target poll => status=success'
	printf '%s\n' 'param limit=3' 'proc add by=1' 'let total=total+by' return 'fail went on' end \
		>>"$SCRATCH/my.cases"
	conform 0 "$B4" --file my.cases --set limit=7
	matches "$REPORT" '*3 passed, 0 failed, 0 skipped*'
}

@test "language: what is false fails, and says why" {
	target_up
	add_case untrue MUST 'check 1+1==3'
	add_case misspelt MUST 'check 1!=nothing'
	add_case silent MUST connect 'expect ack within=10ms'
	add_case noisy MUST connect 'send write' 'quiet ack for=30s'
	add_case few MUST connect 'send write' 'collect ack count=2 as acks'
	add_case empty MUST 'check [] => fsn=0'
	add_case refused MUST 'target destroy name=nothing'
	add_case unskippable MUST 'skip too hard'
	add_case endless MUST again
	printf '%s\n' 'proc again' again end >>"$SCRATCH/my.cases"
	conform 1 "$B4" --file my.cases --json --patience 1s --jobs 4
	failed_with untrue 'expected 1+1==3, seen 2 against 3'
	failed_with misspelt "cannot compare '1' with 'nothing'*"
	failed_with silent 'expected 1 such packet within 10ms, seen 0'
	failed_with noisy 'expected no such packet, seen kind=ack *'
	failed_with few 'expected 2 such packets within 1s, seen [01]'
	failed_with empty 'expected fsn=0, seen an empty set'
	failed_with refused '*EBADMSG: *'
	failed_with unskippable 'a MUST cannot be skipped: too hard'
	failed_with endless 'procedures nest too deeply'
}

@test "errors: a script's name its file and line" {
	rejects "6: there is no statement or procedure 'sned'" connect sned
	rejects "5: connect has no key 'mut'" 'connect mut=1'
	rejects "5: packets have no field 'cfns'" 'quiet ack cfns=1'
	rejects "5: 'akc' is no kind of packet" 'quiet akc'
	rejects "5: send takes no 'colour'" 'send write colour=1'
	rejects "5: this has no 'end'" 'if 1' connect
	rejects '5: a bracket or quotation is left open' 'check (1'
	rejects '5: expected a value' 'check 1+'
	rejects "5: there is no function 'size'" 'check size(1)'
	rejects '5: break is outside any loop' break
	rejects '1: a case needs a title'
	rejects '6: there is already a case wrong' connect 'case wrong'
}

@test "errors: options, no agent, and a port that is taken" {
	refuses 2 'no host was named'
	refuses 2 "no case has a parameter 'colour'" "$B4" --set colour=1
	refuses 2 '--tolerance' "$B4" --tolerance 5
	refuses 2 'cannot open absent.cases' "$B4" --file absent.cases
	refuses 1 "no agent at $B6, port 2768: Connection refused" "$B6"
	refuses 1 'cannot write absent/out.xml' "$B4" --junit absent/out.xml
	target_up
	daemon_up_with a udp
	refuses 1 'UDP port 2766 of 192.0.2.1 is taken' "$B4"
}

@test "set-up: a MUST that it cannot run is skipped, and not failed" {
	target_up
	on a ip link set eth0 mtu 1500
	conform 0 "$B4" --json --case write-lands --case tx-mtu --case over-ipv6 --case tx-fsn-wraps
	holds "$REPORT" '.passed == 1 and .skipped == 3 and all(.cases[]; .level == "MUST") and
		any(.cases[]; .message == "the path\u0027s MTU is 1500, and a QP MTU of 4096 needs 4200")'
}

@test "set-up: with XDP taking this host's packets, there is no verdict" {
	target_up
	daemon_up_with a xdp
	refuses 1 'no packet came to UDP port 2766 of 192.0.2.1' "$B4" --patience 300ms
}

@test "set-up: --udp-port must be the target's" {
	daemon_up_with b udp --set port=4791
	agent_up "$B4"
	conform 0 "$B4" --udp-port 4791 --case write-lands --case send-leaves
	refuses 1 'no packet came to UDP port 2766' "$B4" --patience 300ms --json --case '*-lands'
}

@test "set-up: the agent warns of any profile but conformance" {
	daemon_up_with b udp
	agent_up "$B4"
	matches "$(<"$BATS_TEST_TMPDIR/agent.err")" ''
	start_job other b "${CONFORM[@]}" agent --listen "$B4:2769" --profile spec
	eventually grep -q "warning: .*expect failures with 'spec'" "$BATS_TEST_TMPDIR/other.err"
}

is_connecting() {
	[[ -n $(on a ss -Htn state syn-sent) ]]
}

@test "set-up: being stopped and continued does not end the wait for the agent" {
	on a ip neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev eth0
	start_job run a "${CONFORM[@]}" run 192.0.2.9 --patience 1s
	eventually is_connecting
	kill -STOP "${JOB[run]}"
	eventually grep -q '^State:.T' "/proc/${JOB[run]}/status"
	kill -CONT "${JOB[run]}"
	await_job run 1
	is_one_line "$ERRORS" 'no agent at 192.0.2.9, port 2768: Connection timed out'
}
