#!/usr/bin/env bats
# Short runs of scripts/barrage.

bats_require_minimum_version 1.5.0

barrage() {
	"$BATS_TEST_DIRNAME/../../scripts/barrage" --no-build --packets 40000 "$@" 3>&-
}

harms_nothing() {
	barrage "$1" | jq -e --arg datapath "$1" \
		'debug | .datapath == $datapath and .arrived >= 40000 and .arrived <= .sent and .transfer.verified'
}

@test "barrage: random and mutated packets harm nothing under XDP" {
	harms_nothing xdp
}

@test "barrage: random and mutated packets harm nothing under UDP" {
	harms_nothing udp
}

@test "barrage: a range that is one byte too long is found" {
	run -1 barrage xdp --plant
	[[ $output == *'memory was written; the guards there'* ]]
}
