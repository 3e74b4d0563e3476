#!/usr/bin/env bats
# What mroce run gives a program, and how it fails.
# shellcheck disable=SC2016 # the variables are for the shells that it runs

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	VERBS=$(realpath "$BUILD_DIR/lib/mroce/verbs")
	unset LD_LIBRARY_PATH "${!MROCE_VERBS_@}"
	lab up
	daemon_up a --set spec.selectable=off
}

# variables_under RUN-ARGUMENT...: those that the stand-ins read, on one line.
variables_under() {
	on a mroce run "$@" env | sed -n 's/^MROCE_VERBS_//p' | sort | xargs
}

# searches OLD-PATH NEW-PATH
searches() {
	matches "$(on a env LD_LIBRARY_PATH="$1" mroce run printenv LD_LIBRARY_PATH)" "$2"
}

@test "options: each sets its variable, which an inner mroce run keeps" {
	matches "$(variables_under)" ''
	matches "$(variables_under --remap)" REMAP=1
	matches "$(variables_under --ordered --)" ORDERED=1
	matches "$(variables_under --verbose --profile cloud)" 'PROFILE=cloud VERBOSE=1'
	matches "$(variables_under --remap --profile cloud mroce run --profile share)" \
		'PROFILE=share REMAP=1'
	matches "$(on b mroce run --help)" 'Usage: mroce run *--remap*--ordered*--profile*--verbose*'
}

@test "program: takes over the process, and has its own options, input and status" {
	matches "$(on a mroce run printf '[%s]' --remap -- '' 'a b' -h)" '\[--remap]\[--]\[]\[a b]\[-h]'
	matches "$(on a sh -c 'echo typed | mroce run cat')" typed
	start_job shell a mroce run -- sh -c 'echo $$; exit 42'
	await_job shell 42
	matches "$REPORT" "${JOB[shell]}"
	matches "$(on a mroce run --profile cloud ls /proc/self/fd)" "$(on a ls /proc/self/fd)"
}

@test "search path: the stand-ins come first and once, and the rest is kept" {
	matches "$(on a mroce run printenv LD_LIBRARY_PATH)" "$VERBS"
	searches '' "$VERBS"
	searches "$VERBS" "$VERBS"
	searches "/x:$VERBS;$VERBS-2::/y:" "$VERBS:/x:$VERBS-2::/y:"
	ln -s "$BUILD_DIR/bin/mroce" "$BATS_TEST_TMPDIR/link"
	matches "$(on a "$BATS_TEST_TMPDIR/link" run ldd "$(command -v rping)")" \
		"*librdmacm.so.1 => $VERBS/*libibverbs.so.1 => $VERBS/*"
}

@test "socket: a relative path still works from another folder" {
	holds "$(on a sh -c 'cd "${MROCE_SOCKET%/*}" &&
		MROCE_SOCKET=a.sock mroce run env --chdir=/ mroce stats --json')" '.datapath == "xdp"'
}

@test "errors: 125 for bad options, no daemon, or a profile that cannot be had" {
	fails_with 125 'no program was named; run mroce run -- PROGRAM' a mroce run --remap --
	fails_with 125 'unknown option --fast; see mroce run --help' a mroce run --fast echo ran
	fails_with 125 '--profile needs a value' a mroce run --profile
	fails_with 125 '--profile needs a name' a mroce run --profile '' echo ran
	fails_with 125 'no daemon at */b.sock: *; start mroced' b mroce run echo ran
	fails_with 125 "there is no profile 'fast'; there are *cloud" a mroce run --profile fast echo ran
	fails_with 125 "there is no profile 'fast'" a env MROCE_VERBS_PROFILE=fast mroce run echo ran
	fails_with 125 'may not choose the profile spec' a mroce run --profile spec echo ran
}

@test "errors: 127 for a program that is not there, and 126 for one that cannot be run" {
	fails_with 127 'cannot run no-such-program: No such file' a \
		env PATH="$BUILD_DIR/bin" mroce run no-such-program
	fails_with 126 'cannot run /dev/null: Permission denied' a mroce run /dev/null
}

@test "errors: 125 where the loader would take the system's libraries" {
	local name mroce
	publish_build
	for name in 'a:b' 'a;b' '$LIB'; do
		mroce=$PUBLIC/$name/bin/mroce
		install -D "$PUBLIC/bin/mroce" "$mroce"
		fails_with 125 "LD_LIBRARY_PATH cannot name a folder with '?' in it; move $PUBLIC/$name/" a \
			env LD_LIBRARY_PATH="$PUBLIC/lib" "$mroce" run echo ran
	done
	for name in librdmacm.so.1 libibverbs.so.1; do
		rm "$PUBLIC/lib/mroce/verbs/$name"
		fails_with 125 "cannot read $PUBLIC/*/$name: *; build or install" a \
			"$PUBLIC/bin/mroce" run echo ran
	done
}
