# Makes section 3 of the manual from the public headers: awk -v folder=FOLDER -f api.awk HEADER...
#
# A header's first comment starts a page, and so does a comment of one line between two empty ones,
# which names it. Comments at the margin become text, and the rest is shown as it is written. Each
# function gets a page that leads to the one which has it.

function escaped(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/§/, "\\(sc", text)
	return text
}

function prose(text) {
	text = escaped(text)
	while (match(text, /`[^`]+`/))
		text = substr(text, 1, RSTART - 1) "\\fI" substr(text, RSTART + 1, RLENGTH - 2) "\\fP" \
			substr(text, RSTART + RLENGTH)
	gsub(/mroce_[a-z_]+\(\)|MROCE_[A-Z_]+|\\-E[A-Z]+/, "\\fB&\\fP", text)
	sub(/(Further e|E)rrors[:,]/, "\n.br\n&", text)
	return substr(text, 1, 1) == "\n" ? substr(text, 2) "\n" : "\\&" text "\n"
}

function begin_page(name, summary) {
	page = name
	pages[++page_count] = page
	summaries[page] = summary
	headers[page] = FILENAME
	sub(/^include\//, "", headers[page])
}

function end_code() {
	if (code != "")
		body[page] = body[page] ".PP\n.EX\n" code ".EE\n"
	code = ""
}

function add_comment(macro) {
	sub(/\.PP\n$/, "", comment)
	sub(/^\.br\n/, "", comment)
	gsub(/\.PP\n\.br\n/, ".PP\n", comment)
	if (comment != "")
		body[page] = body[page] macro "\n" comment
	comment = ""
}

function add_function(    name, rest) {
	gsub(/[ \t]+/, " ", prototype)
	sub(/^ ?MROCE_API /, "", prototype)
	match(prototype, /mroce_[a-z_0-9]+\(/)
	name = substr(prototype, RSTART, RLENGTH - 1)
	rest = RSTART + RLENGTH
	functions[page] = functions[page] ", " name
	home[name] = page
	body[page] = body[page] ".PP\n.in +4n\n.ti -4n\n" substr(prototype, 1, RSTART - 1) "\\fB" name \
		"\\fP(" substr(prototype, rest) "\n.in\n"
	add_comment(".IP")
	prototype = ""
}

function begin_section(text,    title, name) {
	title = text
	sub(/[.:].*/, "", title)
	name = tolower(title)
	gsub(/[^a-z]+/, "_", name)
	begin_page("mroce_" name, tolower(title) " in libmroce")
	if (title != text)
		body[page] = prose(text)
	comment = ""
}

function write_page(name,    file, i) {
	file = folder "/" name ".3"
	printf ".TH %s 3 \"\" \"mroce %s\"\n.nr HY 0\n.nh\n.ad l\n", toupper(name), version >file
	printf ".SH NAME\n%s%s \\- %s\n", name, functions[name], summaries[name] >file
	printf ".SH SYNOPSIS\n.B #include <%s>\n", headers[name] >file
	printf ".PP\n.B cc ... $(pkg\\-config \\-\\-cflags \\-\\-libs mroce)\n" >file
	sub(/^\.PP\n/, "", body[name])
	printf ".SH DESCRIPTION\n%s.SH SEE ALSO\n", body[name] >file
	for (i = 1; i <= page_count; i++)
		if (pages[i] != name)
			printf ".BR %s (3),\n", pages[i] >file
	print ".BR mroce (7)" >file
	close(file)
}

FNR == 1 {
	end_code()
	if (FILENAME ~ /controller/)
		begin_page("mroce_controller", "the interface of a congestion controller for mroced")
	else
		begin_page("libmroce", "RDMA over ordinary Ethernet")
}

/^#define MROCE_VERSION/ { version = $3; gsub(/"/, "", version) }
/^#ifdef __cplusplus/, /^#endif/ { next }
/^#(ifndef|endif|include|define MROCE_(API|[A-Z]*_H$))/ { add_comment(".PP"); next }

/^\/\*/, /\*\// {
	if (/^\/\*/) {
		end_code()
		lone = /\*\// && FNR == empty + 1
	}
	sub(/^(\/\*| \*\/?) ?/, "")
	sub(/ ?\*\/$/, "")
	if ($0 != "")
		comment = comment prose(last_comment = $0)
	else if (comment != "")
		comment = comment ".PP\n"
	next
}

/^$/ && !depth {
	empty = FNR
	end_code()
	if (comment != "" && lone)
		begin_section(last_comment)
	add_comment(".PP")
	next
}

/^MROCE_API/ || prototype != "" {
	prototype = prototype " " $0
	if (/;$/)
		add_function()
	next
}

{
	add_comment(".PP")
	if (match($0, /^static inline .*mroce_[a-z_]+\(/)) {
		name = $0
		sub(/\(.*/, "", name)
		sub(/.*[ *]/, "", name)
		functions[page] = functions[page] ", " name
		home[name] = page
	}
	depth += /\{$/ - /^\}/
	indent = /^\t/ ? "    " : ""
	gsub(/[ \t]+/, " ")
	sub(/^ /, "")
	code = code "\\&" indent escaped($0) "\n"
}

END {
	end_code()
	for (i = 1; i <= page_count; i++)
		write_page(pages[i])
	for (name in home) {
		print ".so man3/" home[name] ".3" >(folder "/" name ".3")
		close(folder "/" name ".3")
	}
}
