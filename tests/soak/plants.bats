#!/usr/bin/env bats
# scripts/soak notices each kind of failure. This takes two minutes, and is in no suite.

# notices PLANT GLOB [SOAK-OPTION...]
notices() {
	TMPDIR=$BATS_TEST_TMPDIR run timeout 400 "$BATS_TEST_DIRNAME/../../scripts/soak" --seconds 3 \
		--seed 1 --plant "$1" "${@:3}"
	echo "$output"
	((status == 1))
	# shellcheck disable=SC2053 # it is a pattern
	[[ $(grep ^FAILED <<<"$output") == FAILED:\ $2 ]]
}

@test "soak: notices one wrong bit" {
	notices byte 'wrong byte: *is wrong at byte*'
}

@test "soak: notices a transfer that hangs" {
	notices hang 'hang: transfer-* from a to e is 15 s late' --patience 15
}

@test "soak: notices a daemon's crash" {
	notices crash 'crash: mroced-a ended with status 134*'
}

@test "soak: notices a sanitizer's report" {
	[[ ${SANITIZE-} =~ address|thread ]] || skip "it needs SANITIZE=address or thread"
	notices report "sanitizer's report: mroced-a:*"
}

@test "soak: notices an error that no fault explains" {
	notices error 'unexplained error: transfer-* from a to e: *'
}

@test "soak: notices too little progress" {
	notices progress 'too little progress: * bytes were verified in 15 s' --seconds 15
}

@test "soak: notices growth of every figure" {
	local rss='rss_kib of a*'
	[[ -z ${SANITIZE-} ]] || rss=''
	notices growth "growth: ${rss}descriptors of a*mappings of a*bpf_maps of a*bpf_kib of a*objects of a*" \
		--patience 15
}
