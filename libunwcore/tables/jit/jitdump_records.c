/* SPDX-License-Identifier: MIT */
/*
 * What the records of a jitdump say. Lines and unwind data come before the load of their code. Most
 * writers put them just before it, but LLVM's ORC writes one .eh_frame for a batch of functions,
 * then the lines of each, and then their loads.
 */
#include "tables/jit/jitdump.h"

#define MIN_LINE_BYTES 17
/* V8 and LLVM add the size of an ELF header to the addresses of lines, for perf inject's sake. */
#define LINE_BIAS 0x40
/* An .eh_frame without an address is made as if it followed the code, at a multiple of this. */
#define EH_FRAME_ALIGN 8
#define EH_FRAME_HDR_VERSION 1
#define DW_EH_PE_UDATA8 0x04
#define DW_EH_PE_SDATA8 0x0c

struct line_record {
	uint32_t count;
	struct uwc_jit_line lines[];
};

static const char *take_string(struct uwc_cursor *cursor, size_t *length)
{
	*length = strnlen((const char *)cursor->at, cursor->left);
	return (const char *)uwc_take(cursor, UWC_MIN(*length + 1, cursor->left));
}

struct uwc_jitdump_load uwc_jitdump_take_load(struct uwc_cursor *record)
{
	struct uwc_jitdump_load load = { .pid = uwc_take_u32(record) };

	uwc_take(record, 12); /* tid, and a vma that some writers leave zero */
	load.addr = uwc_take_u64(record);
	load.size = uwc_take_u64(record);
	load.index = uwc_take_u64(record);
	load.name = take_string(record, &load.name_length);
	return load;
}

static void *take_out(struct uwc_map *map, uint64_t key)
{
	void *value = uwc_map_find(map, key, NULL, NULL);

	if (value)
		uwc_map_remove(map, key, value);
	return value;
}

static int replace(struct uwc_map *map, uint64_t key, void *value)
{
	take_out(map, key);
	return uwc_map_add(map, key, value) ? 0 : UNWCORE_E_NO_MEMORY;
}

/*
 * LLVM does not mark its files. But a function's first line is mostly at its start, and its last is
 * within it, so each function tells whether its writer adds the bias.
 */
static void attach_lines(struct uwc_jitdump_state *dump, const struct line_record *record,
			 uint64_t code_size, struct uwc_jit_code *body)
{
	uint64_t first = record->lines[0].offset, last = record->lines[record->count - 1].offset;

	if (first < LINE_BIAS)
		dump->bias_votes--;
	else if (first == LINE_BIAS || last > code_size)
		dump->bias_votes++;
	body->lines = record->lines;
	body->line_count = record->count;
	body->line_bias = dump->bias_votes > 0 ? LINE_BIAS : 0;
}

static void attach_eh_frame(struct uwc_jitdump_state *dump, const struct uwc_jitdump_load *load,
			    struct uwc_jit_code *body)
{
	body->eh_frame = dump->eh_frame;
	body->eh_frame_size = dump->eh_frame_size;
	body->shares_eh_frame = dump->eh_frame_addr;
	if (body->shares_eh_frame) {
		body->eh_frame_offset = dump->eh_frame_addr - load->addr;
	} else {
		body->eh_frame_offset = load->size + -load->size % EH_FRAME_ALIGN;
		dump->eh_frame_size = 0;
	}
}

static int add_load(struct uwc_jit_file *file, struct uwc_cursor record, uint64_t time)
{
	struct uwc_jitdump_load load = uwc_jitdump_take_load(&record);

	if (record.failed)
		return UNWCORE_E_DAMAGED;

	const struct line_record *lines = take_out(&file->dump.lines, load.addr);
	struct uwc_jit_code *body = uwc_arena_alloc(&file->arena, sizeof(*body));
	const char *name = uwc_arena_string(&file->arena, load.name, load.name_length);

	if (!body || !name)
		return UNWCORE_E_NO_MEMORY;
	*body = (struct uwc_jit_code){ .name = name, .is_from_dump = true };
	if (lines)
		attach_lines(&file->dump, lines, load.size, body);
	attach_eh_frame(&file->dump, &load, body);
	if (replace(&file->dump.bodies, load.index, body) != 0)
		return UNWCORE_E_NO_MEMORY;
	return uwc_jit_loads_add(file->arena.account, &file->loads, load.addr, load.size, time,
				 body);
}

static int add_move(struct uwc_jit_file *file, struct uwc_cursor record, uint64_t time)
{
	uwc_take(&record, 24); /* pid, tid, vma, old address */

	uint64_t addr = uwc_take_u64(&record), size = uwc_take_u64(&record);
	const struct uwc_jit_code *body =
		uwc_map_find(&file->dump.bodies, uwc_take_u64(&record), NULL, NULL);

	if (record.failed)
		return UNWCORE_E_DAMAGED;
	return body ? uwc_jit_loads_add(file->arena.account, &file->loads, addr, size, time, body)
		    : 0;
}

/* NULL if out of memory. */
static const char *take_source_path(struct uwc_jit_file *file, struct uwc_cursor *record)
{
	const char *last = file->dump.last_source_path;
	size_t length;
	const char *path = take_string(record, &length);

	/* A lone 0xff also means the same file as before. */
	if (last && ((length == 1 && path[0] == '\xff') ||
		     (strncmp(last, path, length) == 0 && !last[length])))
		return last;
	file->dump.last_source_path = uwc_arena_string(&file->arena, path, length);
	return file->dump.last_source_path;
}

static int add_lines(struct uwc_jit_file *file, struct uwc_cursor record)
{
	uint64_t addr = uwc_take_u64(&record), count = uwc_take_u64(&record);

	if (record.failed || count > record.left / MIN_LINE_BYTES)
		return UNWCORE_E_DAMAGED;
	if (count == 0)
		return 0;

	struct line_record *kept =
		uwc_arena_alloc(&file->arena, sizeof(*kept) + count * sizeof(kept->lines[0]));

	if (!kept)
		return UNWCORE_E_NO_MEMORY;
	for (kept->count = 0; kept->count < count && record.left >= MIN_LINE_BYTES; kept->count++) {
		struct uwc_jit_line *line = &kept->lines[kept->count];

		line->offset = uwc_take_u64(&record) - addr;
		line->line = uwc_take_u32(&record);
		uwc_take(&record, 4); /* the column */
		line->file = take_source_path(file, &record);
		if (!line->file)
			return UNWCORE_E_NO_MEMORY;
	}
	if (!uwc_sort_by_key(kept->lines, kept->count, sizeof(kept->lines[0])))
		return UNWCORE_E_NO_MEMORY;
	return replace(&file->dump.lines, addr, kept);
}

/* The address of the .eh_frame, if its .eh_frame_hdr gives an absolute one as ORC's does; or 0. */
static uint64_t addr_in_header(struct uwc_cursor header)
{
	uwc_take(&header, 1); /* the version */

	uint8_t encoding = uwc_take_u8(&header);

	uwc_take(&header, 2); /* the encodings of the search table */
	return encoding == DW_EH_PE_UDATA8 || encoding == DW_EH_PE_SDATA8 ? uwc_take_u64(&header)
									  : 0;
}

/*
 * The specification and ORC put the .eh_frame_hdr first; perf, V8 and CPython put it last. It
 * starts with its version, which the low byte of an aligned entry's length never equals.
 */
static int add_unwind_data(struct uwc_jit_file *file, struct uwc_cursor record)
{
	struct uwc_jitdump_state *dump = &file->dump;
	uint64_t size = uwc_take_u64(&record), header_size = uwc_take_u64(&record);

	uwc_take(&record, 8); /* the mapped size */
	dump->eh_frame_size = 0;
	dump->eh_frame_addr = 0;
	if (record.failed || size > record.left || header_size > size)
		return UNWCORE_E_DAMAGED;
	if (header_size == size)
		return 0;
	if (header_size && record.at[0] == EH_FRAME_HDR_VERSION)
		dump->eh_frame_addr = addr_in_header(uwc_cursor_over(
			uwc_take(&record, header_size), header_size, dump->big_endian));
	dump->eh_frame = uwc_arena_copy(&file->arena, record.at, size - header_size);
	if (!dump->eh_frame)
		return UNWCORE_E_NO_MEMORY;
	dump->eh_frame_size = size - header_size;
	return 0;
}

int uwc_jitdump_add_record(struct uwc_jit_file *file, uint32_t kind, uint64_t time,
			   struct uwc_cursor record)
{
	file->dump.bodies.account = file->dump.lines.account = file->arena.account;
	switch (kind) {
	case UWC_JITDUMP_LOAD:
		return add_load(file, record, time);
	case UWC_JITDUMP_MOVE:
		return add_move(file, record, time);
	case UWC_JITDUMP_LINES:
		return add_lines(file, record);
	case UWC_JITDUMP_UNWIND:
		return add_unwind_data(file, record);
	default:
		return 0;
	}
}
