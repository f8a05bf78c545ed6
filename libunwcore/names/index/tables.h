/* SPDX-License-Identifier: MIT */
/*
 * The tables of a name index, which unwcore-cache(5) defines: descriptions go in, and come out.
 *
 *     groups -> rows -+-> function --> name
 *                     +-> path, line
 *                     '-> frame -+-> name, path, line     (the call inlined in the function)
 *                                '-> frame -> ...         (the call inlined in that one)
 *
 * Frames link inwards, so the nest of calls in an inline function is stored once, however many
 * callers it has. A reference to a record is its offset in its table plus 1, or 0 for none.
 */
#pragma once

#include "base/map.h"
#include "names/description.h"
#include "tables/cache/index_file.h"

#define UWC_INDEX_GROUP_BYTES 12
#define UWC_INDEX_MAX_GROUP_ROW_BYTES 4096
#define UWC_INDEX_MAX_FRAMES 65536
/* The names that begin within this many bytes are packed together. */
#define UWC_INDEX_NAME_BLOCK_BYTES 16384
#define UWC_INDEX_MAX_NAME_BLOCK_BYTES (16 << 20)

/* What a row says. The byte that begins it has a bit for each field that changes. */
enum uwc_row_field {
	UWC_ROW_FUNCTION,
	UWC_ROW_PATH,
	UWC_ROW_LINE,
	UWC_ROW_FRAME,
	UWC_ROW_FIELD_COUNT
};

/* The rest of that byte is the row's length, or 0 if that follows. */
#define UWC_ROW_MAX_SHORT_LENGTH (UINT8_MAX >> UWC_ROW_FIELD_COUNT)

enum uwc_function_flags {
	UWC_FUNCTION_IS_STUB = 1 << 0,
	UWC_FUNCTION_HAS_PLAIN_SYMBOL = 1 << 1
};

/* Beside twice the size of a name's raw form, if that is not what the shown one is demangled from.
 */
#define UWC_NAME_HAS_NO_LINKAGE 1

/* Added to the line of a frame. */
#define UWC_FRAME_IS_ARTIFICIAL (UINT64_C(1) << 32)

struct uwc_index_row {
	uint64_t start;
	uint32_t fields[UWC_ROW_FIELD_COUNT];
};

/* A zeroed writer is empty. Failures are left in the tables' `error`. */
struct uwc_index_writer {
	struct uwc_le_writer tables[UWC_INDEX_TABLE_COUNT];
	struct uwc_map records[UWC_INDEX_TABLE_COUNT]; /* references, by the hash of the record */
	struct uwc_le_writer record;		       /* the one being made */
	struct uwc_index_row open_row;		       /* whose end is not known yet */
	struct uwc_index_row written_row;
	/* The names of the symbols that were added last, which spares demangling them again. */
	uint32_t last_symbol;
	uint32_t last_plain_symbol;
	uint64_t function_count;
};

/* What the files say when they are asked with other flags than INLINE and LINES. */
struct uwc_other_answers {
	/* For each source frame, its name under UNWCORE_NAMING_MANGLED, or NULL. */
	const char *const *raw_names;
	/* With no flags. That reads no DWARF, which chooses among functions that were folded. */
	const char *plain_symbol;
};

/* Says what holds from `vaddr` to that of the next call. The first is 0, and they must rise. */
void uwc_index_add(struct uwc_index_writer *writer, uint64_t vaddr,
		   const struct uwc_description *found, const struct uwc_other_answers *other);
/* Does that for all of a binary. If memory runs out, its account is marked. */
void uwc_index_add_binary(struct uwc_index_writer *writer, struct uwc_binary *binary);
/* Ends the last row, packs the names, and frees all but the tables. */
void uwc_index_finish(struct uwc_index_writer *writer);
void uwc_index_writer_clear(struct uwc_index_writer *writer);

struct uwc_index_reader {
	struct uwc_index_file file;
	struct uwc_name_block *name_blocks; /* each is empty until it is unpacked */
	UWC_ARRAY(struct uwc_source_frame) frames;
};

/*
 * Does uwc_describe(). Returns 0 or an enum unwcore_error. Pointers last until the reader's next
 * look-up.
 */
int uwc_index_look_up(struct uwc_index_reader *reader, uint64_t vaddr, uint32_t flags,
		      struct uwc_description *found);
void uwc_index_reader_close(struct uwc_index_reader *reader);
