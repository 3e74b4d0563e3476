#include "base/escape.h"

#include <stdio.h>
#include <unistd.h>

#include "../support/test.h"
#include "base/log.h"

static void expect_line(const char *line, size_t capacity, const char *expected)
{
	char out[256];

	escape_line(out, capacity, line);
	assert_string_equal(out, expected);
}

static void escape_name__leaves_only_plain_ascii(void **state UNUSED)
{
	assert_string_equal(escape_name("").text, "");
	assert_string_equal(escape_name("rank 3: a-b_c.d/~").text, "rank 3: a-b_c.d/~");
	assert_string_equal(escape_name("\"'\\x22").text, "\\x22\\x27\\x5cx22");
	assert_string_equal(escape_name("\033[2J\r\n\t\177").text, "\\x1b[2J\\x0d\\x0a\\x09\\x7f");
	assert_string_equal(escape_name("\xc3\xa9\xff").text, "\\xc3\\xa9\\xff");
}

static void escape_name__cuts_a_long_name_between_escapes(void **state UNUSED)
{
	char name[100] = "a";

	memset(name + 1, '\n', sizeof(name) - 2);
	assert_int_equal(strlen(escape_name(name).text), 1 + 4 * 63);
}

static void escape_line__keeps_what_people_write(void **state UNUSED)
{
	const char *line = "'/home/jos\xc3\xa9' \"\xe4\xb8\xad\" \xf0\x9f\x90\xa7 \\x1b \xc2\xa7";

	expect_line(line, 256, line);
}

static void escape_line__takes_out_controls_and_marks(void **state UNUSED)
{
	expect_line("a\nb\033]0;c\a\177", 256, "a\\x0ab\\x1b]0;c\\x07\\x7f");
	expect_line("\xc2\x9b", 256, "\\xc2\\x9b");		      /* CSI */
	expect_line("\xe2\x80\x8f", 256, "\\xe2\\x80\\x8f");	      /* right-to-left mark */
	expect_line("\xe2\x81\xa9", 256, "\\xe2\\x81\\xa9");	      /* end of an isolate */
	expect_line("\xe2\x80\xa8", 256, "\\xe2\\x80\\xa8");	      /* line separator */
	expect_line("\xf3\xa0\x81\x81", 256, "\\xf3\\xa0\\x81\\x81"); /* a tag */
}

static void escape_line__takes_out_malformed_utf8(void **state UNUSED)
{
	expect_line("\x9b\xff", 256, "\\x9b\\xff");
	expect_line("\xc0\xaf\xe0\x80\xaf", 256, "\\xc0\\xaf\\xe0\\x80\\xaf"); /* too long */
	expect_line("\xed\xa0\x80", 256, "\\xed\\xa0\\x80");		       /* a surrogate */
	expect_line("\xf4\x90\x80\x80", 256, "\\xf4\\x90\\x80\\x80");	       /* out of range */
	expect_line("\xe4\xb8z\xe4", 256, "\\xe4\\xb8z\\xe4");		       /* cut short */
}

static void escape_line__cuts_between_characters(void **state UNUSED)
{
	expect_line("abc", 1, "");
	expect_line("a\xc3\xa9", 3, "a");
	expect_line("a\n", 5, "a");
	expect_line("a\n", 6, "a\\x0a");
}

static void log_line__is_one_harmless_line(void **state UNUSED)
{
	int saved = dup(STDERR_FILENO);
	int ends[2];
	char logged[128] = "";

	assert_int_equal(pipe(ends), 0);
	dup2(ends[1], STDERR_FILENO);
	log_line("from %s", "x\nmroced: \033[2J\xff");
	dup2(saved, STDERR_FILENO);
	assert_true(read(ends[0], logged, sizeof(logged) - 1) > 0);
	assert_string_equal(logged, "unit_base_escape: from x\\x0amroced: \\x1b[2J\\xff\n");
	close(saved);
	close(ends[0]);
	close(ends[1]);
}

int main(void)
{
	const struct CMUnitTest escape[] = {
		TEST(escape_name__leaves_only_plain_ascii),
		TEST(escape_name__cuts_a_long_name_between_escapes),
		TEST(escape_line__keeps_what_people_write),
		TEST(escape_line__takes_out_controls_and_marks),
		TEST(escape_line__takes_out_malformed_utf8),
		TEST(escape_line__cuts_between_characters),
		TEST(log_line__is_one_harmless_line),
	};

	return cmocka_run_group_tests(escape, NULL, NULL) != 0;
}
