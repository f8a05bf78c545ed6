/* SPDX-License-Identifier: MIT */
/* Turning descriptions into the tables of a name index, with each distinct record stored once. */
#include <stdlib.h>
#include <zlib.h>

#include "names/demangle.h"
#include "names/index/tables.h"

/* A look-up decodes half as many on average, and each group costs about 20 bytes. */
#define ROWS_PER_GROUP 16

struct wanted_record {
	const struct uwc_le_writer *table;
	const struct uwc_le_writer *record;
	bool is_frame;
	uint32_t inner; /* a frame's link, which is written before the record's bytes */
};

static bool is_same_record(const void *value, const void *context)
{
	const struct wanted_record *wanted = context;
	uintptr_t reference = (uintptr_t)value;
	struct uwc_cursor stored = uwc_cursor_over(wanted->table->bytes + reference - 1,
						   wanted->table->size - reference + 1, false);

	if (wanted->is_frame &&
	    uwc_take_leb128(&stored, false) != (wanted->inner ? reference - wanted->inner : 0))
		return false;
	return stored.left >= wanted->record->size &&
	       memcmp(stored.at, wanted->record->bytes, wanted->record->size) == 0;
}

static struct uwc_le_writer *start_record(struct uwc_index_writer *writer)
{
	writer->record.size = 0;
	return &writer->record;
}

/* The reference to the record just made, which is added to the table if it is new. */
static uint32_t intern(struct uwc_index_writer *writer, enum uwc_index_table kind, uint32_t inner)
{
	struct uwc_le_writer *table = &writer->tables[kind];
	struct wanted_record wanted = { table, &writer->record, kind == UWC_INDEX_FRAMES, inner };

	if (writer->record.error)
		table->error = writer->record.error;
	if (table->error)
		return 0;

	uint64_t key = uwc_hash(writer->record.bytes, writer->record.size) + inner;
	uintptr_t reference =
		(uintptr_t)uwc_map_find(&writer->records[kind], key, is_same_record, &wanted);

	if (reference)
		return reference;
	reference = table->size + 1;
	if (wanted.is_frame)
		uwc_put_uleb128(table, inner ? reference - inner : 0);
	uwc_put_bytes(table, writer->record.bytes, writer->record.size);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the table moves as it grows */
	if (!uwc_map_add(&writer->records[kind], key, (void *)reference))
		table->error = UNWCORE_E_NO_MEMORY;
	return reference;
}

static size_t size_of(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static uint32_t intern_path(struct uwc_index_writer *writer, const char *path)
{
	struct uwc_le_writer *record = start_record(writer);
	size_t size = size_of(path);

	if (!path)
		return 0;
	uwc_put_uleb128(record, size);
	uwc_put_bytes(record, path, size);
	return intern(writer, UWC_INDEX_PATHS, 0);
}

static uint32_t intern_name(struct uwc_index_writer *writer, const char *shown, const char *linkage,
			    const char *raw)
{
	struct uwc_le_writer *record = start_record(writer);

	if (linkage || (raw && shown && strcmp(raw, shown) == 0))
		raw = linkage;
	if (!shown && !raw)
		return 0;

	size_t shown_size = size_of(shown), raw_size = size_of(raw);

	uwc_put_uleb128(record, shown_size);
	uwc_put_uleb128(record, 2 * raw_size | (raw != linkage ? UWC_NAME_HAS_NO_LINKAGE : 0));
	uwc_put_bytes(record, shown, shown_size);
	uwc_put_bytes(record, raw, raw_size);
	return intern(writer, UWC_INDEX_NAMES, 0);
}

static bool is_name_of(const struct uwc_le_writer *names, uint32_t reference, const char *symbol)
{
	if (!reference || names->error)
		return false;

	struct uwc_cursor record =
		uwc_cursor_over(names->bytes + reference - 1, names->size - reference + 1, false);
	uint64_t shown_size = uwc_take_leb128(&record, false);
	bool has_raw = uwc_take_leb128(&record, false);

	return strcmp((const char *)record.at + (has_raw ? shown_size : 0), symbol) == 0;
}

static uint32_t intern_symbol(struct uwc_index_writer *writer, const char *symbol, uint32_t *last)
{
	char shown[UWC_MAX_DEMANGLED];

	if (!symbol)
		return 0;
	if (!is_name_of(&writer->tables[UWC_INDEX_NAMES], *last, symbol)) {
		if (!uwc_demangle_symbol(symbol, shown))
			writer->tables[UWC_INDEX_NAMES].error = UNWCORE_E_NO_MEMORY;
		*last = intern_name(writer, shown, strcmp(shown, symbol) != 0 ? symbol : NULL,
				    NULL);
	}
	return *last;
}

static uint32_t intern_function(struct uwc_index_writer *writer,
				const struct uwc_description *found,
				const struct uwc_other_answers *other)
{
	const struct uwc_source_frame *own = found->source.frames;
	uint32_t symbol = intern_symbol(writer, found->symbol, &writer->last_symbol);
	uint32_t name = 0, plain_symbol = 0;

	if (!found->symbol && found->source.count)
		name = intern_name(writer, own->name, own->linkage_name, other->raw_names[0]);
	if (found->symbol && other->plain_symbol && strcmp(other->plain_symbol, found->symbol) != 0)
		plain_symbol =
			intern_symbol(writer, other->plain_symbol, &writer->last_plain_symbol);

	struct uwc_le_writer *record = start_record(writer);
	size_t known_bytes = writer->tables[UWC_INDEX_FUNCTIONS].size;
	unsigned flags = (found->is_stub ? UWC_FUNCTION_IS_STUB : 0) |
			 (plain_symbol ? UWC_FUNCTION_HAS_PLAIN_SYMBOL : 0);

	uwc_put(record, flags, 1);
	uwc_put(record, found->unnamed, 1);
	uwc_put_uleb128(record, found->start);
	uwc_put_uleb128(record, symbol);
	uwc_put_uleb128(record, name);
	if (plain_symbol)
		uwc_put_uleb128(record, plain_symbol);

	uint32_t reference = intern(writer, UWC_INDEX_FUNCTIONS, 0);

	writer->function_count += reference > known_bytes && (found->start || !found->unnamed);
	return reference;
}

static uint32_t intern_inlined(struct uwc_index_writer *writer,
			       const struct uwc_source_frames *source, const char *const *raw_names)
{
	uint32_t inner = 0;

	if (source->count > UWC_INDEX_MAX_FRAMES)
		writer->tables[UWC_INDEX_FRAMES].error = UNWCORE_E_LIMIT;
	for (size_t i = source->count; i-- > 1;) {
		const struct uwc_source_frame *frame = &source->frames[i];
		uint32_t name = intern_name(writer, frame->name, frame->linkage_name, raw_names[i]);
		uint32_t path = intern_path(writer, frame->file);
		struct uwc_le_writer *record = start_record(writer);

		uwc_put_uleb128(record, name);
		uwc_put_uleb128(record, path);
		uwc_put_uleb128(record,
				frame->line | frame->is_artificial * UWC_FRAME_IS_ARTIFICIAL);
		inner = intern(writer, UWC_INDEX_FRAMES, inner);
	}
	return inner;
}

/* A length of 0 runs to the last address. */
static void write_open_row(struct uwc_index_writer *writer, uint64_t length)
{
	struct uwc_le_writer *rows = &writer->tables[UWC_INDEX_ROWS];
	const uint32_t *fields = writer->open_row.fields, *before = writer->written_row.fields;
	uint64_t short_length = length <= UWC_ROW_MAX_SHORT_LENGTH ? length : 0;
	unsigned changes = 0;

	if (rows->count++ % ROWS_PER_GROUP == 0) {
		uwc_put(&writer->tables[UWC_INDEX_GROUPS], writer->open_row.start, 8);
		uwc_put(&writer->tables[UWC_INDEX_GROUPS], rows->size, 4);
		writer->written_row = (struct uwc_index_row){ 0 };
	}
	for (unsigned field = 0; field < UWC_ROW_FIELD_COUNT; field++)
		changes |= (unsigned)(fields[field] != before[field]) << field;
	uwc_put(rows, short_length << UWC_ROW_FIELD_COUNT | changes, 1);
	if (!short_length)
		uwc_put_uleb128(rows, length);
	for (unsigned field = 0; field < UWC_ROW_FIELD_COUNT; field++)
		if (changes >> field & 1)
			uwc_put_sleb128(rows, (int64_t)fields[field] - before[field]);
	writer->written_row = writer->open_row;
}

void uwc_index_add(struct uwc_index_writer *writer, uint64_t vaddr,
		   const struct uwc_description *found, const struct uwc_other_answers *other)
{
	struct uwc_source_frame own =
		found->source.count ? found->source.frames[0] : (struct uwc_source_frame){ 0 };
	struct uwc_index_row row = { .start = vaddr };

	row.fields[UWC_ROW_FUNCTION] = intern_function(writer, found, other);
	row.fields[UWC_ROW_PATH] = intern_path(writer, own.file);
	row.fields[UWC_ROW_LINE] = own.line;
	row.fields[UWC_ROW_FRAME] = intern_inlined(writer, &found->source, other->raw_names);
	if (vaddr > 0) {
		if (memcmp(row.fields, writer->open_row.fields, sizeof(row.fields)) == 0)
			return;
		write_open_row(writer, vaddr - writer->open_row.start);
	}
	writer->open_row = row;
}

static void forget_records(struct uwc_index_writer *writer)
{
	for (size_t i = 0; i < UWC_INDEX_TABLE_COUNT; i++)
		uwc_map_clear(&writer->records[i], NULL);
	free(writer->record.bytes);
	writer->record = (struct uwc_le_writer){ 0 };
}

static size_t end_of_name(const struct uwc_le_writer *names, size_t offset)
{
	struct uwc_cursor rest =
		uwc_cursor_over(names->bytes + offset, names->size - offset, false);
	uint64_t shown_size = uwc_take_leb128(&rest, false);

	uwc_take(&rest, shown_size + uwc_take_leb128(&rest, false) / 2);
	return names->size - rest.left;
}

static void put_compressed(struct uwc_le_writer *packed, const uint8_t *plain, size_t size)
{
	uLongf packed_size = compressBound(size);
	uint8_t *bytes = malloc(packed_size);

	if (bytes && compress(bytes, &packed_size, plain, size) == Z_OK)
		uwc_put_bytes(packed, bytes, packed_size);
	else
		packed->error = UNWCORE_E_NO_MEMORY;
	free(bytes);
}

/* A block runs on to the end of its last name, so that no name has to be joined from two. */
static void pack_names(struct uwc_index_writer *writer)
{
	struct uwc_le_writer *packed = &writer->tables[UWC_INDEX_NAMES], plain = *packed;

	*packed = (struct uwc_le_writer){ .error = plain.error };
	for (size_t start = 0, end = 0; start < plain.size && !packed->error;
	     start += UWC_INDEX_NAME_BLOCK_BYTES) {
		while (end < plain.size && end < start + UWC_INDEX_NAME_BLOCK_BYTES)
			end = end_of_name(&plain, end);
		if (end - start > UWC_INDEX_MAX_NAME_BLOCK_BYTES)
			packed->error = UNWCORE_E_LIMIT;
		if (uwc_must_stop())
			packed->error = UNWCORE_E_NO_MEMORY;
		uwc_put_uleb128(packed, end - start);
		put_compressed(packed, plain.bytes + start, end - start);
		uwc_put(&writer->tables[UWC_INDEX_NAME_BLOCKS], packed->size, 4);
	}
	free(plain.bytes);
}

void uwc_index_finish(struct uwc_index_writer *writer)
{
	write_open_row(writer, 0);
	forget_records(writer);
	pack_names(writer);
}

void uwc_index_writer_clear(struct uwc_index_writer *writer)
{
	forget_records(writer);
	for (size_t i = 0; i < UWC_INDEX_TABLE_COUNT; i++)
		free(writer->tables[i].bytes);
	*writer = (struct uwc_index_writer){ 0 };
}
