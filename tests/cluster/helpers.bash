# shellcheck shell=bash
# Runs of the cluster simulator, after `make cluster`. They are in virtual time, and so never vary.

# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"

# cluster OPTION...: on 16 hosts, with a spine for each host of a leaf.
cluster() {
	"$BUILD_DIR/tests/cluster" --json --profile hardware --hosts 16 --leaves 4 --spines 4 "$@"
}

# holds FILTER JSON...: the filter sees a list if there are several.
holds() {
	echo "$1 should hold for:"
	jq -c 'del(.options, .counters)' <<<"${*:2}"
	jq -es "if length == 1 then .[0] else . end | $1" <<<"${*:2}"
}
