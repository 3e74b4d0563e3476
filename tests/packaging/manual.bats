#!/usr/bin/env bats
# That --help, the manual pages and the completion agree with the programs, as they are installed.

bats_require_minimum_version 1.5.0
# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"

setup_file() {
	make -s -C "$PROJECT_ROOT" -o all install BUILD="$BUILD_DIR" PREFIX=/usr DESTDIR="$BATS_FILE_TMPDIR"
}

setup() {
	USR=$BATS_FILE_TMPDIR/usr
	PATH=$USR/bin:$PATH
	export MROCE_SOCKET=$BATS_TEST_TMPDIR/none
}

# subcommands COMMAND...
subcommands() {
	"$@" --help | sed -n "s/^  \\([a-z]\\+\\) .*/$* \\1/p"
}

# Each that has a help of its own.
commands() {
	find "$USR/bin" -type f ! -name mroce -printf '%f\n'
	subcommands mroce | grep -vx 'mroce conform'
	subcommands mroce conform
}

# options COMMAND...: those that its usage has, or that start a line of its help.
options() {
	"$@" --help | sed -nE '/^Usage:/,/^$/p; s/^ +((-[^ ]+,? ?)+).*/\1/p' |
		grep -oE -- '--[a-z][a-z0-9-]*' | sort -u
}

# page NAME: as text, with each paragraph on one line.
page() {
	mandoc -Tascii -Owidth=1000 "$USR/share/man/man${1##*.}/$1" | sed 's/.\x08//g'
}

# described COMMAND...: its page, or its part of mroce(1).
described() {
	case $* in
	mroced) page mroced.8 ;;
	mroce\ *) page mroce.1 | sed -nE "/^   $*( |\$)/,/^ {0,3}[^ ]/p" ;;
	*) page "$1.1" ;;
	esac
}

# completed WORD...: what the completion offers for the last word.
completed() {
	# shellcheck disable=SC2016 # for the inner shell
	bash -c '. /usr/share/bash-completion/bash_completion; . "$0/share/bash-completion/completions/$1"
		COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE=$*; COMP_POINT=${#COMP_LINE}
		_mroce "$1"; printf "%s\n" "${COMPREPLY[@]}" | sort -u' "$USR" "$@"
}

# has_all PLACE TEXT WORD...
has_all() {
	local word missing=()
	for word in "${@:3}"; do
		[[ $2 =~ (^|[^a-z_-])"$word"([^a-z0-9_-]|$) ]] || missing+=("$word")
	done
	(($# > 2 && ${#missing[@]} == 0)) && return 0
	echo "$1 lacks: ${missing[*]}"
	return 1
}

@test "every program and subcommand has --help and --version" {
	version=$(PKG_CONFIG_PATH=$USR/lib/pkgconfig pkg-config --modversion mroce)
	while read -ra words; do
		echo "${words[*]}"
		[[ $("${words[@]}" --help) == "Usage: ${words[0]} "* ]]
		[[ $("${words[@]}" --version) == "${words[0]} $version" ]]
	done < <(
		commands
		printf '%s\n' mroce 'mroce conform' 'mroce perf '{serve,write} 'mroce port '{list,drain,enable}
	)
	run -125 mroce run true --version
}

# shellcheck disable=SC2046 # lists of words
@test "every option of every --help is in its manual page and in the completion" {
	result=0
	(($(commands | wc -l) >= 10))
	while read -ra words; do
		has_all "the manual of ${words[*]}" "$(described "${words[@]}")" $(options "${words[@]}") || result=1
		has_all "the completion of ${words[*]}" "$(completed "${words[@]}" --)" $(options "${words[@]}") || result=1
	done < <(commands)
	((result == 0))
}

# shellcheck disable=SC2046 # lists of words
@test "mroced.conf(5) has every key, setting and profile" {
	has_all 'mroced.conf(5)' "$(page mroced.conf.5)" \
		$(mroced --help | sed -n '/keys of/,/^$/s/^  --\([a-z-]*\).*/\1/p' | tr - _) \
		$(mroced --help | sed -n '/^Profiles/,$s/^  \([a-z_]*\) .*/\1/p') iface cloud min_rto
}

@test "docs/reference.md is up to date; if not, run make reference" {
	diff "$PROJECT_ROOT/docs/reference.md" <("$BUILD_DIR/gen/reference")
}

# anchors FILE: those of its headings, as GitHub makes them.
anchors() {
	sed -nE '/^\x60{3}/,/^\x60{3}/d; s/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | LC_ALL=C tr -cd 'a-z0-9_\n-'
}

@test "every link in the manual leads to a file and a heading, and the README has every page" {
	local page link target broken=()
	cd "$PROJECT_ROOT"
	for page in README.md docs/*.md; do
		[[ $page == README.md ]] || grep -q "^|.*]($page)" README.md || broken+=("no row for $page")
		while read -r link; do
			target=$(dirname "$page")/${link%%#*}
			[[ $link != \#* ]] || target=$page
			[[ -e $target ]] && { [[ $link != *\#* ]] || grep -qxF -- "${link#*#}" <(anchors "$target"); } ||
				broken+=("$page: $link")
		done < <(grep -oP '\]\(\K(?!https?:)[^) ]+(?=\))' "$page")
	done
	printf '%s\n' "${broken[@]}"
	((${#broken[@]} == 0))
}

# shellcheck disable=SC2016,SC2046 # Markdown's quotes; lists of words
@test "the files, settings and counters that the operator's pages name exist" {
	cd "$PROJECT_ROOT/docs"
	while read -r path; do
		ls "$BATS_FILE_TMPDIR$path"
	done < <(grep -ohE '/(usr/share|etc/mroce)/[a-z/.]+' quickstart.md troubleshooting.md tuning.md)
	has_all 'the reference' "$(<reference.md)" \
		$(grep -ohP '`\K[a-z]+(_[a-z]+)+(?=[`=])' quickstart.md troubleshooting.md tuning.md limits.md)
}

@test "every function of the library has a manual page" {
	while read -r name; do
		echo "$name"
		read -r _ target <"$USR/share/man/man3/$name.3"
		grep -qF "\\fB$name\\fP(" "$USR/share/man/$target"
	done < <(nm -D --defined-only "$USR/lib/libmroce.so" | sed -n 's/.* T \([a-z_0-9]*\).*/\1/p')
	[[ $(MANPATH=$USR/share/man MANWIDTH=200 man mroce_cq_poll) == *'completions without blocking'* ]]
}

@test "the manual pages are well formed" {
	mapfile -t pages < <(grep -rl '^\.TH' "$USR/share/man")
	run mandoc -Tlint -Wwarning "${pages[@]}"
	run -1 grep -v -e 'missing date' -e '^$' <<<"$output"
	run -1 grep -rE '@[A-Z]+@' "$USR/share/man" "$USR/lib/systemd" "$USR/lib/pkgconfig"
}

# shellcheck disable=SC2046 # lists of words
@test "the completion offers commands, values and settings" {
	has_all mroce "$(completed mroce '')" $(subcommands mroce | cut -d ' ' -f 2)
	[[ $(completed mroce conform c) == capture ]]
	[[ $(completed mroce perf s) == $'send\nserve' ]]
	[[ $(completed mroce perf write host --memory o) == ordinary ]]
	[[ $(completed mroce perf write host --size '') == '' ]]
	[[ $(completed mroce port drain l) == *lo* ]]
	[[ $(completed mroce run --profile cl) == cloud ]]
	[[ $(completed mroce run -- mroce-conform-a) == mroce-conform-agent ]]
	[[ $(completed mroced --datapath u) == udp ]]
	[[ $(completed mroced --set min_rt) == min_rto= ]]
}
