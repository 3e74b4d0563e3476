#!/usr/bin/env bats
# libmroce as a programmer meets it: its header, its symbols and its example.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

HEADER=$PROJECT_ROOT/include/mroce/mroce.h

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
