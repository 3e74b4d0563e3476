# shellcheck shell=bash
# What every script needs: where things are, and how to give up.

PROJECT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# As in the Makefile, a relative $BUILD starts at the project's root.
BUILD_DIR=${BUILD:-build}
[[ $BUILD_DIR == /* ]] || BUILD_DIR=$PROJECT_ROOT/$BUILD_DIR

# Debian leaves these off an ordinary user's PATH, and plain `su` keeps that PATH.
[[ :$PATH: == *:/usr/sbin:* ]] || PATH=$PATH:/usr/sbin:/sbin

# note MESSAGE...: one line on standard error, after the script's name.
note() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	note "$@"
	exit 1
}

# need_root [PURPOSE]
need_root() {
	((EUID == 0)) || die "root is needed${1:+ to $1}; run it with sudo"
}

# need_command COMMAND [DEBIAN-PACKAGE]
need_command() {
	command -v "$1" >/dev/null || die "$1 is missing; install the Debian package ${2:-$1}"
}

# need_built PATH [MAKE-TARGET]: PATH is relative to the build folder.
need_built() {
	[[ -e $BUILD_DIR/$1 ]] ||
		die "$BUILD_DIR/$1 is not built; run 'make${2:+ $2}' in $PROJECT_ROOT"
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
	local output status=0
	output=$("$@" 2>&1) || status=$?
	((status == 0)) || printf '%s\n' "$output" >&2
	return "$status"
}

# on_exit COMMAND: runs COMMAND however the script ends. A second signal cannot cut it short.
on_exit() {
	# shellcheck disable=SC2064 # $1 is gone by the time the trap runs
	trap "trap '' HUP INT TERM PIPE; set +e; $1" EXIT
	trap 'exit 129' HUP
	trap 'exit 130' INT
	trap 'exit 143' TERM
}

# Runs a command as the owner of the build folder, or of the folder that will hold it, so that
# sudo leaves nothing in a checkout that its owner cannot delete.
as_build_owner() {
	local folder=$BUILD_DIR user group
	until [[ -e $folder ]]; do
		folder=$(dirname "$folder")
	done
	read -r user group <<<"$(stat -L -c '%u %g' "$folder")"
	if ((EUID == 0 && user != 0)); then
		setpriv --reuid "$user" --regid "$group" --clear-groups env -u TMPDIR "$@"
	else
		"$@"
	fi
}

# build_project [MAKE-ARGUMENT...]
build_project() {
	quietly as_build_owner make -C "$PROJECT_ROOT" --no-print-directory -j "$(nproc)" \
		BUILD="${BUILD:-build}" "$@" || die "the build failed; its output is above"
}
