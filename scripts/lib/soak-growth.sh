# shellcheck shell=bash
# What the daemons of scripts/soak hold when they have no work.
# shellcheck disable=SC2154 # the variables are shared with the soak's other parts

# The adopter's daemons come and go, but its maps stay.
WATCHED=(a e "$ADOPTER")
FIGURES=(rss_kib descriptors mappings bpf_maps bpf_kib objects)
# The heap keeps what its busiest moment needed, so it is compared with that after the first period.
# No other figure may grow at all.
RSS_SLACK_KIB=4096
census_count=0
census_rows=()
declare -A BASELINE=()

is_at_rest() {
	stats "$1" | jq -e '.in_use | .clients == 1 and .memory_bytes == 0' >/dev/null &&
		[[ $(lab exec "$1" ss -Htnp) != *"pid=${DAEMON[$1]},"* ]]
}

# The maps of a program, and those inside them, as "COUNT KIB".
weigh_maps() {
	local all ids outer
	all=$(bpftool --json map show)
	ids=$(bpftool --json prog show id "$1" | jq -c .map_ids)
	for outer in $(jq --argjson ids "$ids" \
		'.[] | select(.type == "array_of_maps" and IN(.id; $ids[])) | .id' <<<"$all"); do
		ids+=$(bpftool --json map dump id "$outer" | jq -c 'def digit: . - if . > 96 then 87 else 48 end;
			map(.inner_map_id // (.value | arrays | reverse | map(.[2:]) | add | explode
				| reduce .[] as $c (0; . * 16 + ($c | digit))))')
	done
	jq -r --argjson ids "$(jq -sc add <<<"$ids")" 'map(select(IN(.id; $ids[])))
		| "\(length) \(map(.bytes_memlock) | add / 1024 | floor)"' <<<"$all"
}

# Prints the FIGURES. Under UDP, sockets for source ports are opened as needed, up to a limit.
measure_daemon() {
	local folder=/proc/${DAEMON[$1]} descriptors mappings rss program sources objects maps='0 0'
	descriptors=$(find "$folder/fd" -mindepth 1 2>/dev/null | wc -l)
	mappings=$(grep -c ' rw-s ' "$folder/maps" || true)
	rss=$(awk '/^VmRSS/ { print $2 }' "$folder/status")
	read -r program sources objects < <(stats "$1" | jq -r '[.interfaces[0].program_id // 0,
		([.interfaces[].udp.source_sockets // 0] | add),
		(.in_use | .clients - 1 + .listeners + .qps + .regions)] | @tsv')
	((program == 0)) || maps=$(weigh_maps "$program")
	echo "$rss $((descriptors - sources)) $mappings $maps $objects"
}

# list_growth HOST VALUE...: a sanitizer's own memory hides the daemon's.
list_growth() {
	local host=$1 figure slack
	for figure in "${FIGURES[@]}"; do
		shift
		slack=0
		if [[ $figure == rss_kib ]]; then
			[[ -z ${SANITIZE-} && $host != "$ADOPTER" ]] || continue
			slack=$((census_count > 1 ? RSS_SLACK_KIB : 4 * RSS_SLACK_KIB))
		fi
		(($1 <= ${BASELINE[$host $figure]-$1} + slack)) ||
			printf '%s of %s from %d to %d; ' "$figure" "$host" "${BASELINE[$host $figure]}" "$1"
	done
}

# A daemon lets go a little after its clients do, so only what it keeps for long is growth.
take_census() {
	local host i values growth found='' deadline=$((SECONDS + patience))
	for host in "${WATCHED[@]}"; do
		until is_at_rest "$host" || ((SECONDS > deadline)); do
			tend
		done
		while
			read -ra values < <(measure_daemon "$host")
			((${#values[@]} == ${#FIGURES[@]})) || fail hang "the daemon of $host cannot be measured"
			growth=$(list_growth "$host" "${values[@]}")
			[[ -n $growth ]] && ((SECONDS <= deadline))
		do
			tend
		done
		found+=$growth
		census_rows+=("$(printf '%-4s%-18s' "$host" "$1" && printf '%12d' "${values[@]}")")
		for i in "${!FIGURES[@]}"; do
			((census_count > (i == 0))) || BASELINE[$host ${FIGURES[i]}]=${values[i]}
		done
	done
	census_count=$((census_count + 1))
	[[ -z $found ]] || fail growth "${found%; }"
}

summarise_growth() {
	((${#census_rows[@]})) || return 0
	printf '%-22s' 'daemons at rest:' && printf '%12s' "${FIGURES[@]}" && echo
	printf '%s\n' "${census_rows[@]}" | sort -s -k 1,1
}
