/* SPDX-License-Identifier: MIT */
/* Made-up descriptions through the writer and the reader of a name index, whole and damaged. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "names/index/tables.h"
#include "tests/support/check.h"

#define ALL (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES)
#define MAX_ROWS 3000
#define MAX_DEPTH 6
#define STRING_COUNT 200
#define LONG_STRING_BYTES 40000 /* spans more than two blocks of names */

struct row {
	uint64_t start;
	struct uwc_description found;
	struct uwc_source_frame frames[MAX_DEPTH];
};

static struct row rows[MAX_ROWS];
static size_t row_count;
static char *strings[STRING_COUNT];
static uint64_t seed = 1;

static uint64_t below(uint64_t limit)
{
	return check_random(&seed) % limit;
}

static void make_strings(void)
{
	for (size_t i = 0; i < STRING_COUNT; i++) {
		size_t length = i == STRING_COUNT - 1 ? LONG_STRING_BYTES : 1 + below(300);

		REQUIRE((strings[i] = calloc(length + 1, 1)));
		for (size_t at = 0; at < length; at++)
			strings[i][at] = "ab\xff"[below(3)];
	}
}

static const char *string_or_none(size_t choices)
{
	return below(5) ? strings[below(choices)] : NULL;
}

static void make_row(struct row *row, size_t choices)
{
	row->found = (struct uwc_description){
		.symbol = string_or_none(choices - 1),
		.start = below(2) ? row->start : 0,
		.is_stub = below(2),
		.unnamed = below(10),
		.source = { .frames = row->frames, .count = 1 + below(MAX_DEPTH) },
	};
	for (size_t i = 0; i < MAX_DEPTH; i++) {
		row->frames[i].name = string_or_none(choices);
		row->frames[i].linkage_name = string_or_none(2);
		row->frames[i].file = string_or_none(choices);
		row->frames[i].line = UINT32_MAX >> below(32);
	}
	if (row->found.symbol)
		row->frames[0].name = row->frames[0].linkage_name = NULL;
}

/* Half way, the rows jump to the addresses of a kernel. */
static struct uwc_le_writer make_index(size_t count, size_t choices, uint8_t page_bits)
{
	struct uwc_index_header header = { .key.id_size = 1, .page_bits = page_bits };
	struct uwc_other_answers other = { .raw_names = (const char *[MAX_DEPTH]){ 0 } };
	struct uwc_index_writer writer = { 0 };
	struct uwc_le_writer image;
	uint64_t vaddr = 0;

	for (row_count = 0; row_count < count; row_count++) {
		rows[row_count].start = vaddr;
		make_row(&rows[row_count], choices);
		uwc_index_add(&writer, vaddr, &rows[row_count].found, &other);
		vaddr = row_count == count / 2 ? 0xffffffff81000000 : vaddr + 1 + below(40);
	}
	uwc_index_finish(&writer);
	REQUIRE(uwc_index_assemble(&header, writer.tables, &image) == 0);
	uwc_index_writer_clear(&writer);
	return image;
}

static int open_image(const struct uwc_le_writer *image, struct uwc_account *account,
		      struct uwc_index_reader *reader)
{
	int fd = memfd_create("index", MFD_CLOEXEC);

	REQUIRE(fd >= 0 && uwc_write_all(fd, image->bytes, image->size));
	*reader = (struct uwc_index_reader){ 0 };
	return uwc_index_open(fd, account, &reader->file);
}

static bool is_same_string(const char *left, const char *right)
{
	return left && right ? strcmp(left, right) == 0 : left == right;
}

static bool is_same(const struct uwc_description *left, const struct uwc_description *right)
{
	bool same = is_same_string(left->symbol, right->symbol) && left->start == right->start &&
		    left->is_stub == right->is_stub && left->unnamed == right->unnamed &&
		    left->source.count == right->source.count;

	for (size_t i = 0; same && i < left->source.count; i++) {
		const struct uwc_source_frame *one = &left->source.frames[i];
		const struct uwc_source_frame *other = &right->source.frames[i];

		same = is_same_string(one->name, other->name) &&
		       is_same_string(one->linkage_name, other->linkage_name) &&
		       is_same_string(one->file, other->file) && one->line == other->line;
	}
	return same;
}

/* Asks for the first and the last byte of each row. Returns how many look-ups were refused. */
static size_t check_rows(struct uwc_index_reader *reader)
{
	size_t refused = 0;

	for (size_t i = 0; i < 2 * row_count; i++) {
		const struct row *row = &rows[i / 2];
		uint64_t last = i / 2 + 1 < row_count ? row[1].start - 1 : UINT64_MAX;
		struct uwc_description found;

		if (uwc_index_look_up(reader, i % 2 ? last : row->start, ALL, &found) != 0)
			refused++;
		else
			REQUIRE(is_same(&found, &row->found));
	}
	return refused;
}

static void test_what_goes_in_comes_out(void)
{
	static const size_t counts[] = { 1, 16, 17, MAX_ROWS };

	for (size_t i = 0; i < 2 * UWC_COUNT(counts); i++) {
		struct uwc_le_writer image = make_index(counts[i / 2], STRING_COUNT,
							i % 2 ? UWC_INDEX_MIN_PAGE_BITS : 13);
		struct uwc_index_reader reader;

		REQUIRE(open_image(&image, NULL, &reader) == 0);
		CHECK_EQ(check_rows(&reader), 0);
		CHECK_EQ(uwc_index_verify(&reader.file), 0);
		uwc_index_reader_close(&reader);
		free(image.bytes);
	}
}

static void test_a_look_up_reads_little_and_is_charged(void)
{
	struct uwc_le_writer image = make_index(MAX_ROWS, STRING_COUNT - 1, 9);
	struct uwc_account account = { 0 };
	struct uwc_index_reader reader;
	struct uwc_description found;

	REQUIRE(open_image(&image, &account, &reader) == 0);
	CHECK(account.bytes < image.size / 20);
	CHECK_EQ(uwc_index_look_up(&reader, 100, 0, &found), 0);
	CHECK(account.bytes < image.size / 3);
	check_rows(&reader);
	CHECK(account.bytes > image.size);
	uwc_index_reader_close(&reader);
	CHECK_EQ(account.bytes, 0);
	free(image.bytes);
}

static void test_no_flipped_bit_gives_a_wrong_name(void)
{
	struct uwc_le_writer image = make_index(20, 3, UWC_INDEX_MIN_PAGE_BITS);
	size_t partly_usable = 0;

	for (size_t at = 0; at < image.size; at++) {
		uint8_t bit = 1 << below(8);
		struct uwc_index_reader reader;

		image.bytes[at] ^= bit;

		int error = open_image(&image, NULL, &reader);

		if (!error) {
			partly_usable += check_rows(&reader) < 2 * row_count;
			error = uwc_index_verify(&reader.file);
		}
		CHECK_EQ(error, UNWCORE_E_DAMAGED);
		uwc_index_reader_close(&reader);
		image.bytes[at] ^= bit;
	}
	CHECK(partly_usable > image.size / 4);
	free(image.bytes);
}

int main(void)
{
	make_strings();
	RUN(test_what_goes_in_comes_out);
	RUN(test_a_look_up_reads_little_and_is_charged);
	RUN(test_no_flipped_bit_gives_a_wrong_name);
	return check_done();
}
