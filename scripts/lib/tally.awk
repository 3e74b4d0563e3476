# Reads TAP, given the program's exit status in `status`, and prints: passed failed skipped.
# Tests that were announced and never ran have failed, and so has a program that says nothing.

/^1\.\.[0-9]+/ {
	planned += substr($1, 4)
}

/^(not )?ok / {
	if (tolower($0) ~ /# skip/)
		skipped++
	else if ($1 == "ok")
		passed++
	else
		failed++
}

END {
	if (planned > passed + failed + skipped)
		failed = planned - passed - skipped
	if (!failed && (status != 0 || !planned))
		failed = 1
	print passed + 0, failed + 0, skipped + 0
}
