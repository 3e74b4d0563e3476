#!/usr/bin/env bats
# libmroce as a programmer meets it: its header, its symbols and its example.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

HEADER=$PROJECT_ROOT/include/mroce/mroce.h
ALIAS=192.0.2.3

# compiles COMPILER OPTION...
compiles() {
	timeout "$PATIENCE" "$@" -fsyntax-only -Wall -Wextra -Wconversion -pedantic -Werror \
		-I "$PROJECT_ROOT/include" - <<-'END'
			#include <mroce/mroce.h>
			#include <mroce/mroce.h>
			int main(void) { return !mroce_version(); }
		END
}

@test "header: compiles as C99" {
	compiles cc -x c -std=c99
	compiles clang -x c -std=c99
}

@test "header: compiles as C++" {
	compiles clang++ -x c++ -std=c++11
}

@test "library: exports exactly the header's functions, each with a version" {
	declared=$(sed -n 's/^MROCE_API [^(]*\b\(mroce_[a-z_]*\)(.*/\1/p' "$HEADER" | sort)
	symbols=$(nm --dynamic --defined-only "$BUILD_DIR/lib/libmroce.so" | grep -v ' A MROCE_')
	matches "$declared" '*mroce_context_open*'
	diff <(echo "$declared") <(sed -E 's/^[0-9a-f]+ T (.*)@@MROCE_[0-9.]+$/\1/' <<<"$symbols" | sort)
}

@test "example: hello writes a line into another host's memory, with no privilege" {
	lab up
	daemon_up a
	daemon_up b
	publish_build
	start_job reader b "${AS_NOBODY[@]}" "$PUBLIC/examples/hello"
	eventually grep -q waiting "$BATS_TEST_TMPDIR/reader.err"
	on a "${AS_NOBODY[@]}" "$PUBLIC/examples/hello" "$B4" 'over the wire'
	await_job reader 0
	matches "$REPORT" '192.0.2.1 wrote: over the wire'
}

# api_passes LAB-KIND [WORD...]: runs the tests of the C API that are for that kind of lab.
api_passes() {
	local tap=$BATS_TEST_TMPDIR/api.tap result=0
	publish_build
	PATIENCE=180 on a "${@:2}" env CMOCKA_MESSAGE_OUTPUT=TAP LAB_KIND="$1" \
		CLIENT_SOCKET="$(host_socket "$LAB" a)" CLIENT_ADDRESS="$(lab address a)" \
		SERVER_SOCKET="$(host_socket "$LAB" b)" SERVER_ADDRESS="$B4" SERVER_ALIAS="$ALIAS" \
		"$PUBLIC/e2e/api" >"$tap" 2>&1 || result=$?
	grep -v '^ok ' "$tap"
	((result == 0))
	if grep -qi '# skip' "$tap"; then
		skip "the rest passed, but $(grep -ci '# skip' "$tap") of its tests could not run"
	fi
}

# api_daemons_up xdp|udp [MROCED-OPTION...]: libmroce/fixture.h describes these settings.
api_daemons_up() {
	daemon_up_with a "$1" --set memory_limit=64M --set linger=10ms "${@:2}"
	daemon_up_with b "$1" --set rnr_timeout=200ms --set linger=600s "${@:2}"
}

@test "API: keeps its promises through loss, duplication and corruption" {
	lab up "${FAULTS[@]}" --queues 2
	api_daemons_up xdp --set engine_threads=2
	api_passes lossy "${AS_NOBODY[@]}"
}

@test "API: works with jumbo frames, a second address, and mappings that block" {
	lab up --mtu 9000
	on b ip address add "$ALIAS/24" dev eth0
	api_daemons_up xdp
	api_passes equipped
}

@test "API: is the same on the UDP datapath" {
	lab up
	api_daemons_up udp
	api_passes plain "${AS_NOBODY[@]}"
}

@test "API: keeps its promises through faults on the UDP datapath" {
	lab up "${FAULTS[@]}"
	api_daemons_up udp
	api_passes lossy "${AS_NOBODY[@]}"
}

@test "API: works with jumbo frames and mappings that block on the UDP datapath" {
	lab up --mtu 9000
	on b ip address add "$ALIAS/24" dev eth0
	api_daemons_up udp --set engine_threads=2
	api_passes equipped
}
