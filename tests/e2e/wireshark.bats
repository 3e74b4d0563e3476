#!/usr/bin/env bats
# The dissector, on packets that are written out here from the figures of chapter 8.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

BASE='00 0123 00000011 80000022'
METH='0005 0004 07 80 0002 0009 000a 00000190 deadbeef'
RETH='1122334455667788 0000abcd 00001000'
ATOMIC='1122334455667788 0000abcd 0000000000000003 ffffffffffffffff'
ZEROS=$(printf '0%.0s' {1..48})

teardown() {
	:
}

# raw HEX...
raw() {
	tr -d ' ' <<<"$*" | sed 's/../ &/g; s/^/0000/' >>"$BATS_TEST_TMPDIR/packets"
}

# packet HEX...: with its mCRC, which is the CRC that ends a gzip file.
packet() {
	raw "$*" "$(tr -d ' ' <<<"${*^^}" | basenc --decode --base16 | gzip | tail -c 8 |
		od -An -tx1 -N4)"
}

# ack STATUS MAX-FSN [VECTOR...]: the cumulative FSN is 65534.
ack() {
	packet d1 "$BASE" 03 07 fffe "$2" "$1" 00 0009 000f 0000 0008 cafef00d "${@:3}"
}

# write_capture [TEXT2PCAP-OPTION...]
write_capture() {
	CAPTURE=$BATS_TEST_TMPDIR/capture.pcapng
	text2pcap -q -u "49152,${PORT:-2766}" "$@" "$BATS_TEST_TMPDIR/packets" "$CAPTURE" >/dev/null 2>&1
}

dissect() {
	HOME=$BATS_TEST_TMPDIR tshark -n -r "$CAPTURE" "$@" \
		-X "lua_script:$PROJECT_ROOT/scripts/wireshark/metaroce.lua" 2>"$BATS_TEST_TMPDIR/errors"
}

# shows FIELD... <EXPECTED: a line for each packet, with those of the fields that it has.
shows() {
	local field options=(-T fields -e _ws.lua.error)
	for field; do
		[[ $field == _ws.* ]] || field=metaroce.$field
		options+=(-e "$field")
	done
	diff - <(dissect "${options[@]}" | tr -s '\t' ' ' | sed 's/^ //; s/ $//')
}

# selects FILTER FRAMES [TSHARK-OPTION...]
selects() {
	matches "$(dissect -Y "$1" -T fields -e frame.number "${@:3}" | xargs)" "$2"
}

@test "opcodes: each has its name, its headers and a good mCRC" {
	packet c0 "$BASE" "$METH" 01020304
	packet c1 "$BASE" "${METH/07 80/07 63}" 0000beef 01 000000
	packet c2 "$BASE" "$METH" "$RETH" 0000beef
	packet c3 "$BASE" "$METH" 00000077 01020304
	packet c4 "$BASE" "$METH"
	packet c6 "$BASE" "$METH" "$RETH" 01020304
	packet c7 "$BASE" "$METH" "$RETH" 01020304
	packet cc "$BASE" "$METH" "$RETH"
	packet cd "$BASE" "$METH" "$RETH" 0000beef
	packet cf "$BASE" "$METH" 01020304
	packet d0 "$BASE" 40 07 0102 0000 0190
	packet d2 "$BASE" "$METH" 000000000000002a
	packet d4 "$BASE" "$METH" "$ATOMIC"
	packet d5 "$BASE" "$METH" "$ATOMIC"
	packet de "$BASE" "$METH" 0009 0001 00000002 01020304
	packet df "$BASE" 0000 0001 00000002 07 00 0020 0000 0001 01020304
	packet df "$BASE" 0001 0001 00000002 07 03 0040 0000 0003
	write_capture -6 2001:db8::1,2001:db8::2

	local ends='QP 2147483682 > 17 flow=291 tag=7'
	local data="$ends FSN=5 MSN=10 POSN=2" target='0x1122334455667788 0x0000abcd'
	shows _ws.col.Info mcrc.status address rkey atomic.{swap_add,compare,original} payload padding \
		cancel.flows rate control.{type,timestamp} echo.flows active_ports <<-END
			Send, $data len=4 [A] 1 01020304
			Send with Immediate Present, $data len=1 imm=0xbeef [R] [T] 1 01 000000
			Write with Immediate Present, $data total=4096 len=0 imm=0xbeef [A] 1 $target
			Send with Invalidate, $data len=4 [A] 1 0x00000077 01020304
			Send Last, $data len=0 [A] 1
			Write, $data total=4096 len=4 [A] 1 $target 01020304
			Write with Immediate, $data total=4096 len=4 [A] 1 $target 01020304
			Read Request, $data total=4096 [A] 1 $target
			Read Request with Immediate Present, $data total=4096 imm=0xbeef [A] 1 $target
			Read Response, $data len=4 [A] 1 01020304
			RNR-Cancel, $ends CSN=258 1 64 400
			Atomic Response, $data [A] 1 42
			FetchAdd, $data [A] 1 $target 3 18446744073709551615
			CmpSwap, $data [A] 1 $target 3 18446744073709551615
			Reliable Control, $data id=1 len=4 [A] 1 01020304 9 2
			Echo Request, $ends id=1 len=4 1 01020304 0 2 32 0x0001
			Echo Response, $ends id=1 error=3 len=0 1 1 2 64 0x0003
		END
	selects 'metaroce.opcode == "Send with Immediate Present" && metaroce.flow == 291 &&
		metaroce.una == 4 && metaroce.csn == 9 && metaroce.desired_rate == 400 &&
		metaroce.timestamp == 0xdeadbeef && metaroce.pad == 3 && metaroce.ack_request == 0 &&
		metaroce.timeout == 1 && metaroce.resent' 2
}

@test "acknowledgments: statuses have names, and bit vectors are FSNs" {
	ack 00 fffe
	ack 01 0002 0000000e
	ack 01 00fe 00000002 "$ZEROS" 80000000
	ack 2a fffe
	ack 40 0020 00000002 "$ZEROS" 00000000 00000001 00000002
	for status in 60 61 62 63 67; do ack "$status" fffe; done
	write_capture

	local ends='QP 2147483682 > 17 flow=291 tag=7 cum=65534'
	local rest="$ends max=65534 CDMSN=9 CE=3"
	shows _ws.col.Info ack.{sacked,refused,backoff,flows} <<-END
		ACK, $rest
		SACK, $ends max=2 CDMSN=9 sacked=0-2 CE=3 0,1,2
		SACK, $ends max=254 CDMSN=9 sacked=0,254 CE=3 0,254
		HRNR: wait 5120 us, $rest 5120
		BRNR: wait 0 us, $ends max=32 CDMSN=9 sacked=0 refused=65535,32 CE=3 0 65535,32 0
		NAK: flow unsupported, $rest 8
		NAK: invalid request, $rest
		NAK: access error, $rest
		NAK: operational error, $rest
		NAK: reserved status, $rest
	END
	selects '(metaroce.ack.sacked == 254 || metaroce.nak) && metaroce.active_ports == 15 &&
		metaroce.ack.timestamp == 0xcafef00d' '3 6 7 8 9 10'
}

@test "faults: each malformed packet gets a note that says why" {
	raw c0 "$BASE" "$METH" 00000000
	raw c0
	packet c6 "$BASE" "$METH" 11223344
	packet 04 "$BASE" "$METH"
	packet c0 "${BASE/0123/1123}" "$METH"
	packet c5 "$BASE" "$METH"
	for opcode in d3 d6 d7; do packet "$opcode" "$BASE" "$METH" "$ATOMIC"; done
	packet c0 "${BASE/00/01}" "$METH"
	packet c0 "$BASE" "${METH/07 80/07 05}" 01020304
	packet c6 "$BASE" "$METH" "${RETH/00001000/00000000}"
	packet cc "$BASE" "$METH" "$RETH" 01020304
	ack 01 0020 00000002
	ack 41 0000 00000002
	write_capture
	shows mcrc.status _ws.expert.message <<-END
		0 Bad mCRC: should be 0x3d4440d9
		2 Malformed: too short for the Base Header and the mCRC
		1 Malformed: too short for the RDMA Header (RETH) and the mCRC
		1 Malformed: the opcode's top bits are not 110
		1 Malformed: the version is not 0
		1 Reserved opcode
		1 Reserved opcode
		1 Reserved opcode
		1 Reserved opcode
		1 A reserved field is not zero
		1 Malformed: Pad counts more bytes than follow the headers
		1 Malformed: a Write cannot be empty
		1 Malformed: this opcode has no payload
		1 Malformed: the FSN bit vector does not reach Max FSN
		1 BRNR: wait 10 us,Malformed: a BRNR needs a whole FSN bit vector, and an RNR bit vector
	END
}

@test "snap length: a packet that is cut anywhere is not checked, and never malformed" {
	packet c2 "$BASE" "${METH/07 80/07 83}" "$RETH" 0000beef 01 000000
	ack 40 0020 00000002 "$ZEROS" 00000000 00000001 00000002
	write_capture
	for bytes in {1..59..2}; do
		editcap -s $((42 + bytes)) "$CAPTURE" "$CAPTURE.$bytes"
	done
	mergecap -a -w "$CAPTURE" "$CAPTURE".*
	selects 'metaroce.cut && metaroce.mcrc.status == "Not checked" && !metaroce.malformed &&
		!_ws.lua.error' "$(echo {1..60})"
}

@test "preferences: the port can be changed, and the check switched off" {
	raw c0 "$BASE" "$METH" 00000000
	PORT=5555 write_capture
	selects metaroce ''
	selects 'metaroce.mcrc.status == 2' 1 -o metaroce.port:5555 -o metaroce.check_mcrc:false
}
