# Prints a file with the line $OLD changed to $NEW: the only such line, or with $AFTER the first
# below the only line like that. Blanks at either end of a line do not count.

function give_up(count, line) {
	printf "%s: %s has %d lines '%s', and not one\n", ENVIRON["WHO"], FILENAME, count, line >"/dev/stderr"
	exit 1
}

BEGIN { is_anchored = ENVIRON["AFTER"] != "" }

{
	text = $0
	gsub(/^[ \t]+|[ \t]+$/, "", text)
	if (text == ENVIRON["OLD"] && (!is_anchored || (anchors && !changed))) {
		$0 = ENVIRON["NEW"]
		changed++
	}
	anchors += text == ENVIRON["AFTER"]
	print
}

END {
	if (is_anchored && anchors != 1)
		give_up(anchors, ENVIRON["AFTER"])
	if (changed != 1)
		give_up(changed, ENVIRON["OLD"])
}
