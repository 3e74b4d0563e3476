# Joins the requirements, mroce's evidence and the kit's cases. It is given $requirements and
# $evidence as text, and the kit's list of cases as input.

def statuses: {
	met: "met",
	departs: "met, but not by default",
	partly: "partly met",
	missing: "not implemented",
	moot: "does not apply"
};

def lines: split("\n")[] | select(test("^\\s*(#|$)") | not);

def requirements: [$requirements | lines | . as $line | split(" | ") |
	if length == 6 and (.[1] | IN("MUST", "should")) and (.[4] | IN("wire", "verbs", "inside"))
	then {id: .[0], level: .[1], group: .[2], section: .[3], seen: .[4], words: .[5]}
	else error("requirements.txt has a wrong line: \($line)") end];

def evidence: reduce ($evidence | lines) as $line ({entries: [], unshown: []};
	($line | ltrimstr("\t") | split(" ")) as $words |
	if $line | test("^unshown \\S+$") then .unshown += [$words[1]]
	elif ($line | test("^[a-z0-9 -]+: \\S+$")) and statuses[$words[-1]] then
		.entries += [{ids: $words[:-1] | map(rtrimstr(":")), status: $words[-1], note: [], tests: []}]
	elif .entries != [] and ($line | test("^\tnote \\S")) then .entries[-1].note += $words[1:]
	elif .entries != [] and ($line | test("^\ttest \\S+ \\S")) then
		.entries[-1].tests += [{file: $words[1], name: $words[2:] | join(" ")}]
	else error("evidence.txt has a wrong line: \($line)") end);

def cases: .cases;

def is_implemented: .status | IN("missing", "moot") | not;
def lacks_case: .level == "MUST" and .seen != "inside" and is_implemented and .cases == [];

def register:
	cases as $cases | evidence as $evidence |
	requirements | map(.id as $id |
		{status: "met", note: [], tests: []} + . +
		first(($evidence.entries[] | select(any(.ids[]; . == $id))), {}) +
		{cases: [$cases[] | select(any(.shows[]; . == $id)).name]});

def repeated: group_by(.)[] | select(length > 1)[0];

# Each thing that is wrong, as a line.
def problems:
	(requirements | map(.id)) as $ids | evidence as $evidence |
	[$evidence.entries[].ids[]] as $listed | register as $register |
	[$register[] | select(lacks_case).id] as $lacking |
	($ids | repeated | "requirements.txt has \(.) twice"),
	($listed, $evidence.unshown | repeated | "evidence.txt has \(.) twice"),
	(($listed - $ids)[] | "evidence.txt names \(.), which is no requirement"),
	(cases[] | "the case \(.name) names \((.shows - $ids)[]), which is no requirement"),
	(($lacking - $evidence.unshown)[] | "\(.) is a MUST that can be seen from outside, and has no case"),
	(($evidence.unshown - $lacking)[] | "\(.) lacks no case; take `unshown \(.)` out of evidence.txt"),
	($register[] |
		(select(.level == "MUST" and .seen == "inside" and is_implemented and .tests == []) |
			"\(.id) is a MUST, and has no test"),
		(select(.status != "met" and .note == []) | "\(.id) needs a note that says why it is not met"));

# FILE NAME
def tests: [evidence.entries[].tests[] | "\(.file) \(.name)"] | unique[];

def row: "| " + (map(tostring | gsub("\\|"; "\\|")) | join(" | ")) + " |";
def heading: row, (map("---") | row);

def status_words:
	if lacks_case and .tests != [] then "\(statuses[.status]); **no case yet**"
	elif is_implemented and .cases + .tests == [] then "**not yet shown**"
	else statuses[.status] end;

def remark: [(.note | select(. != []) | join(" "))];

def summary:
	def count(condition): ("MUST", "should") as $level | map(select(.level == $level and condition)) | length;
	def is_shown: is_implemented and .cases + .tests != [];
	(["in mroce", "MUST", "should"] | heading),
	(["met, and shown by a case", count(.status == "met" and .cases != [])] | row),
	(["met, and shown only by a test", count(.status == "met" and .cases == [] and .tests != [])] | row),
	(("departs", "partly") as $status | [statuses[$status], count(.status == $status and is_shown)] | row),
	(["not yet shown", count(is_implemented and (is_shown | not))] | row),
	(("missing", "moot") as $status | [statuses[$status], count(.status == $status)] | row),
	(["all", count(true)] | row);

def exceptions:
	(["requirement", "level", "in mroce", "why"] | heading),
	(.[] | select(.status != "met") | ["`\(.id)`", .level, statuses[.status], remark[]] | row);

def unshown:
	map(select(lacks_case) | "`\(.id)`") |
	if . == [] then "Every MUST that mroce implements, and that can be seen from outside, has a case."
	else "**MUSTs that can be seen from outside, and have no case yet:** \(join(", "))." end;

def requirement_row: [
	"`\(.id)`<br>\(.words).",
	.level,
	.section,
	.seen,
	([status_words] + remark | join("<br>")),
	([(.cases[] | "case `\(.)`"), (.tests[] | "[`\(.name)`](../tests/\(.file))")] | join("<br>"))
] | row;

def groups:
	. as $all | reduce .[].group as $group ([]; if .[-1] == $group then . else . + [$group] end) |
	.[] as $group |
	"", "## \($group)", "",
	(["requirement", "level", "§", "seen", "in mroce", "shown by"] | heading),
	($all[] | select(.group == $group) | requirement_row);

def page: register |
	"# Conformance",
	"",
	"Every MUST and should of §9.1 of the MetaRoCE specification, in our words, with its status in mroce",
	"and what shows that. mroce has not been run against another implementation.",
	"",
	"What is seen on the `wire` or through `verbs` is shown by a case of [the kit](kit.md), which any",
	"implementation can be put to. mroce runs those with its profile `conformance`. What is `inside` is",
	"shown by mroce's own tests. `mroced --help` explains the settings that are named, and",
	"`mroce stats --all` the counters. A heading with a level is an optional feature, whose requirements",
	"bind only those who offer it.",
	"",
	"`scripts/conformance` makes this page from [the requirements](../user/conform/requirements.txt),",
	"[the evidence](../tests/conform/evidence.txt) and the kit's cases. A test fails if it is out of date.",
	"",
	"## Summary",
	"",
	summary,
	"",
	unshown,
	"",
	"## Where mroce falls short or departs",
	"",
	exceptions,
	"",
	"Of what §9.1 leaves wholly optional, mroce lacks ESUN, raw Ethernet, IP without UDP, reliable",
	"control packets, resetting a single tag, and the inbound TTL as a controller's signal, among others.",
	groups;
