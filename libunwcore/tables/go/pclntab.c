/* SPDX-License-Identifier: MIT */
/* Reading functions, pc-value tables and inline trees, as Go's cmd/link/internal/ld writes them. */
#include "tables/go/pclntab.h"

#include <stdlib.h>

#include "base/bytes.h"

#define INDEX_ENTRY_BYTES 8
#define MAX_RECORD_BYTES 44
#define ABSENT UINT32_MAX

/* A `_func` begins with these 32-bit fields, and ends with an id, flags, padding and a count. */
enum function_field {
	FIELD_ENTRY,
	FIELD_NAME,
	FIELD_ARGS,
	FIELD_DEFERRETURN,
	FIELD_PCSP,
	FIELD_PCFILE,
	FIELD_PCLN,
	FIELD_NPCDATA,
	FIELD_CU_OFFSET
};

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2
/* Indexes in the two arrays of offsets that follow a `_func`. */
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

#define VALUE_CHUNK_BYTES 256
/* Two 32-bit numbers in LEB128. */
#define MAX_RUN_BYTES 10

static uint32_t field(const uint8_t *record, size_t index)
{
	return uwc_le32(record + 4 * index);
}

static bool describe_array(struct uwc_pclntab *table, const struct uwc_binary *binary,
			   struct uwc_section *section, enum uwc_go_array array)
{
	struct uwc_range range = table->module.arrays[array];

	return uwc_binary_section_at(binary, section, table->account,
				     table->module.header_vaddr + range.start,
				     range.end - range.start);
}

static bool load_index(struct uwc_pclntab *table, const struct uwc_binary *binary)
{
	const struct uwc_go_module *module = &table->module;
	uint64_t size = (module->function_count + UINT64_C(1)) * INDEX_ENTRY_BYTES;

	if (!uwc_binary_section_at(binary, &table->index, table->account,
				   module->header_vaddr + module->arrays[UWC_GO_FUNCTAB].start,
				   size) ||
	    table->index.size != size || !uwc_section_load(&table->index))
		return false;
	for (size_t i = 0; i < module->function_count; i++)
		if (field(table->index.data, 2 * i) > field(table->index.data, 2 * i + 2))
			return false;
	return true;
}

enum uwc_go_state uwc_pclntab_open(struct uwc_pclntab *table, struct uwc_binary *binary,
				   struct uwc_account *account)
{
	const struct uwc_go_module *module = &table->module;
	enum uwc_go_state state = uwc_go_find_module(binary, account, &table->module);

	table->account = account;
	if (state != UWC_GO_FOUND)
		return state;
	if (uwc_binary_section_at(binary, &table->whole, table->account, module->header_vaddr,
				  module->arrays[UWC_GO_FUNCTAB].end) &&
	    describe_array(table, binary, &table->function_names, UWC_GO_FUNCNAMETAB) &&
	    describe_array(table, binary, &table->file_names, UWC_GO_FILETAB) &&
	    uwc_binary_section_at(binary, &table->funcdata, table->account, module->funcdata_vaddr,
				  UINT64_MAX) &&
	    load_index(table, binary))
		return UWC_GO_FOUND;
	return UWC_GO_UNREADABLE;
}

void uwc_pclntab_close(struct uwc_pclntab *table)
{
	uwc_section_close(&table->whole);
	uwc_section_close(&table->index);
	uwc_section_close(&table->function_names);
	uwc_section_close(&table->file_names);
	uwc_section_close(&table->funcdata);
	free(table->module.texts.items);
}

static const struct uwc_go_text *text_at(const struct uwc_pclntab *table, uint32_t offset)
{
	return &table->module.texts.items[UWC_ARRAY_UP_TO(table->module.texts, offset) - 1];
}

uint64_t uwc_pclntab_start(const struct uwc_pclntab *table, size_t number)
{
	uint32_t offset = field(table->index.data, 2 * number);
	const struct uwc_go_text *text = text_at(table, offset);

	return text->vaddr + UWC_MIN(offset - text->offset, text->size);
}

size_t uwc_pclntab_count_up_to(const struct uwc_pclntab *table, uint64_t vaddr)
{
	size_t low = 0;

	for (size_t high = table->module.function_count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (uwc_pclntab_start(table, middle) <= vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* How many bytes an array has from `offset` on. */
static uint64_t bytes_left(const struct uwc_pclntab *table, enum uwc_go_array array,
			   uint64_t offset)
{
	uint64_t size = table->module.arrays[array].end - table->module.arrays[array].start;

	return size - UWC_MIN(offset, size);
}

static bool copy(struct uwc_pclntab *table, enum uwc_go_array array, uint64_t offset, void *buffer,
		 size_t size)
{
	return size <= bytes_left(table, array, offset) &&
	       uwc_section_copy(&table->whole, table->module.arrays[array].start + offset, buffer,
				size);
}

static bool read_u32(struct uwc_pclntab *table, enum uwc_go_array array, uint64_t offset,
		     uint32_t *value)
{
	uint8_t bytes[4];

	if (!copy(table, array, offset, bytes, sizeof(bytes)))
		return false;
	*value = uwc_le32(bytes);
	return true;
}

/*
 * Each run is the change of the value, which starts as -1, with its sign in the lowest bit; and
 * then the length. After the first run, a change of 0 ends the table. No run may leave `code`.
 */
static bool decode(struct uwc_pclntab *table, uint64_t offset, struct uwc_range code,
		   uwc_go_runs *runs)
{
	uint8_t chunk[VALUE_CHUNK_BYTES];
	struct uwc_cursor cursor = { 0 };
	/* Only the last run may be empty. */
	uint64_t max_runs = code.end - code.start + 1;
	uint32_t value = UINT32_MAX;

	for (runs->count = 0;;) {
		if (cursor.left < MAX_RUN_BYTES) {
			offset -= cursor.left;

			size_t size =
				UWC_MIN(sizeof(chunk), bytes_left(table, UWC_GO_PCTAB, offset));

			if (!size || !copy(table, UWC_GO_PCTAB, offset, chunk, size))
				return false;
			cursor = uwc_cursor_over(chunk, size, false);
			offset += size;
		}

		uint32_t change = (uint32_t)uwc_take_leb128(&cursor, false);

		if (!change && runs->count)
			return !cursor.failed;

		uint64_t length = (uint32_t)uwc_take_leb128(&cursor, false) *
				  (uint64_t)table->module.pc_quantum;

		if (cursor.failed || length > code.end - code.start || runs->count == max_runs)
			return false;
		value += change >> 1 ^ -(change & 1);
		code.start += length;

		struct uwc_go_run run = { code.start, (int32_t)value };

		if (!UWC_ARRAY_ADD(table->account, *runs, run))
			return false;
	}
}

/* Reads the offsets after the `_func` that lead to its inline tree, if it has them. */
static bool read_inlining(struct uwc_pclntab *table, uint64_t offset, uint64_t pcdata_count,
			  unsigned funcdata_count, struct uwc_go_function *function)
{
	return (pcdata_count <= PCDATA_INLINE_INDEX ||
		read_u32(table, UWC_GO_FUNCTAB, offset + UINT64_C(4) * PCDATA_INLINE_INDEX,
			 &function->values[UWC_GO_CALL])) &&
	       (funcdata_count <= FUNCDATA_INLINE_TREE ||
		read_u32(table, UWC_GO_FUNCTAB, offset + 4 * (pcdata_count + FUNCDATA_INLINE_TREE),
			 &function->inline_tree));
}

bool uwc_pclntab_function(struct uwc_pclntab *table, size_t number,
			  struct uwc_go_function *function, uwc_go_runs *frame_sizes)
{
	size_t size = table->module.layout->function_size;
	uint32_t entry = field(table->index.data, 2 * number);
	uint64_t offset = field(table->index.data, 2 * number + 1);
	const struct uwc_go_text *text = text_at(table, entry);
	uint8_t record[MAX_RECORD_BYTES];

	frame_sizes->count = 0;
	if (!copy(table, UWC_GO_FUNCTAB, offset, record, size) ||
	    field(record, FIELD_ENTRY) != entry)
		return false;
	*function = (struct uwc_go_function){
		.code = { uwc_pclntab_start(table, number),
			  UWC_MIN(uwc_pclntab_start(table, number + 1), text->vaddr + text->size) },
		.name = field(record, FIELD_NAME),
		.values = { field(record, FIELD_PCSP), field(record, FIELD_PCFILE),
			    field(record, FIELD_PCLN) },
		.first_file = field(record, FIELD_CU_OFFSET),
		.inline_tree = ABSENT,
		.is_top_frame = record[size - 3] & FLAG_TOP_FRAME,
		.writes_sp = record[size - 3] & FLAG_WRITES_SP,
	};
	if (function->values[UWC_GO_FRAME_SIZE]) {
		if (!decode(table, function->values[UWC_GO_FRAME_SIZE], function->code,
			    frame_sizes))
			return false;
		function->code.end = frame_sizes->items[frame_sizes->count - 1].end;
	}
	return read_inlining(table, offset + size, field(record, FIELD_NPCDATA), record[size - 1],
			     function);
}

bool uwc_pclntab_values(struct uwc_pclntab *table, const struct uwc_go_function *function,
			enum uwc_go_values kind, uwc_go_runs *runs)
{
	runs->count = 0;
	return !function->values[kind] ||
	       (decode(table, function->values[kind], function->code, runs) &&
		runs->items[runs->count - 1].end == function->code.end);
}

bool uwc_pclntab_call(struct uwc_pclntab *table, const struct uwc_go_function *function,
		      int32_t index, struct uwc_go_call *call)
{
	const struct uwc_go_layout *layout = table->module.layout;
	uint64_t offset = function->inline_tree + (uint64_t)index * layout->call_size;
	uint8_t record[2 * 4];

	if (function->inline_tree == ABSENT || index < 0 ||
	    !uwc_section_copy(&table->funcdata, offset + layout->call_name_at, record,
			      sizeof(record)))
		return false;
	*call = (struct uwc_go_call){ field(record, 0), function->code.start + field(record, 1) };
	return uwc_range_has(function->code, call->site);
}

/* Strings share no bytes, so an offset into the middle of one is wrong. */
static const char *whole_string(struct uwc_section *strings, uint32_t offset)
{
	const char *before = offset ? uwc_section_string(strings, offset - 1) : "";

	return before && !before[0] ? uwc_section_string(strings, offset) : NULL;
}

const char *uwc_pclntab_function_name(struct uwc_pclntab *table, uint32_t name)
{
	return whole_string(&table->function_names, name);
}

const char *uwc_pclntab_file_name(struct uwc_pclntab *table, const struct uwc_go_function *function,
				  int32_t file)
{
	uint32_t offset;

	if (file < 0)
		return "";
	if (!read_u32(table, UWC_GO_CUTAB, 4 * ((uint64_t)function->first_file + file), &offset))
		return NULL;
	return offset == ABSENT ? "" : whole_string(&table->file_names, offset);
}
