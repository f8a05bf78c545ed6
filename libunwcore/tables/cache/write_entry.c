/* SPDX-License-Identifier: MIT */
/* Compiling a whole table into the bytes of a cache entry. */
#include <stdlib.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/le_writer.h"
#include "base/map.h"
#include "tables/cache/entry.h"

/* Where an entry cannot be read, each byte has to be asked about. Real tables have few such. */
#define MAX_UNREADABLE_BYTES (1 << 20)

struct known_rule {
	uint32_t index;
	const struct uwc_rule *rule;
};

struct encoder {
	struct uwc_le_writer arrays[UWC_CACHE_ARRAY_COUNT];
	struct uwc_map known;
	struct uwc_arena arena;
	size_t unreadable;
};

void uwc_put_segment(struct uwc_le_writer *buffer, const struct uwc_segment *segment)
{
	uwc_put(buffer, segment->vaddr, 8);
	uwc_put(buffer, segment->file_off, 8);
	uwc_put(buffer, segment->file_size, 8);
	uwc_put(buffer, (segment->executable ? PF_X : 0) | (segment->writable ? PF_W : 0), 4);
	uwc_put(buffer, 0, 4);
}

uint64_t uwc_seal_envelope(struct uwc_le_writer *buffer)
{
	if (buffer->error)
		return 0;

	uint64_t checksum = uwc_cache_checksum(buffer->bytes, buffer->size);
	uint64_t little = htole64(checksum);

	memcpy(buffer->bytes + UWC_CACHE_CHECKSUM_AT, &little, sizeof(little));
	return checksum;
}

static void put_location(struct uwc_le_writer *buffer, struct uwc_location location)
{
	uint8_t head[] = { location.where, location.reg, location.base, location.length };

	uwc_put_bytes(buffer, head, sizeof(head));
	uwc_put(buffer, (uint32_t)location.offset, 4);
}

static uint32_t put_rule(struct encoder *encoder, const struct uwc_rule *rule)
{
	struct uwc_le_writer *rules = &encoder->arrays[UWC_CACHE_RULES];
	struct uwc_le_writer *slots = &encoder->arrays[UWC_CACHE_SLOTS];

	put_location(rules, rule->cfa);
	put_location(rules, rule->ra);
	uwc_put(rules, slots->count, 4);
	uwc_put(rules, rule->slot_count, 2);
	uwc_put(rules, rule->flags, 2);
	for (size_t i = 0; i < rule->slot_count; i++, slots->count++)
		put_location(slots, rule->slots[i]);
	return rules->count++;
}

static bool same_rule(const void *value, const void *wanted)
{
	const struct uwc_rule *rule = ((const struct known_rule *)value)->rule;

	return uwc_rule_size(rule) == uwc_rule_size(wanted) &&
	       memcmp(rule, wanted, uwc_rule_size(rule)) == 0;
}

/* The index of the rule, which is written if it is new. A failure marks the table's account. */
static uint32_t intern(struct encoder *encoder, const struct uwc_rule *rule)
{
	uint64_t key = uwc_hash(rule, uwc_rule_size(rule));
	const struct known_rule *known = uwc_map_find(&encoder->known, key, same_rule, rule);

	if (known)
		return known->index;

	struct known_rule added = { put_rule(encoder, rule),
				    uwc_arena_copy(&encoder->arena, rule, uwc_rule_size(rule)) };
	struct known_rule *kept = uwc_arena_copy(&encoder->arena, &added, sizeof(added));

	if (added.rule && kept)
		uwc_map_add(&encoder->known, key, kept);
	return added.index;
}

static int put_rows(struct encoder *encoder, struct uwc_table *table, size_t entry,
		    struct uwc_range code)
{
	struct uwc_le_writer *rows = &encoder->arrays[UWC_CACHE_ROWS];
	uint32_t previous = UWC_CACHE_NO_RULE;
	struct uwc_rule rule;

	for (uint64_t vaddr = code.start, end; vaddr < code.end && !rows->error; vaddr = end) {
		bool found = table->ops->rule_at(table, entry, vaddr, &rule, &end);
		uint32_t index = found ? intern(encoder, &rule) : UWC_CACHE_NO_RULE;

		if (table->account.out_of_memory)
			return UNWCORE_E_NO_MEMORY;
		if (!found && ++encoder->unreadable > MAX_UNREADABLE_BYTES)
			return UNWCORE_E_LIMIT;
		/* Neighbours with one rule become one row. */
		if (vaddr > code.start && index == previous)
			rows->size -= UWC_CACHE_ROW_BYTES;
		else
			rows->count++;
		uwc_put(rows, UWC_MIN(end, code.end) - code.start, 4);
		uwc_put(rows, index, 4);
		previous = index;
		if (rows->size > UWC_CACHE_MAX_ENTRY_BYTES)
			return UNWCORE_E_LIMIT;
	}
	return rows->error;
}

static int put_function(struct encoder *encoder, struct uwc_table *table, size_t entry)
{
	struct uwc_le_writer *functions = &encoder->arrays[UWC_CACHE_FUNCTIONS];
	struct uwc_table_entry read = table->ops->read(table, entry);
	struct uwc_range code = read.function;
	uint32_t first_row = encoder->arrays[UWC_CACHE_ROWS].count;

	if (code.end < code.start || code.end - code.start > UINT32_MAX)
		return UNWCORE_E_LIMIT;

	/* Where entries overlap, only the later one is ever asked. */
	uint64_t next = entry + 1 < table->count ? table->ops->start(table, entry + 1) : code.end;
	int error = put_rows(encoder, table, entry,
			     (struct uwc_range){ code.start, UWC_MIN(code.end, next) });

	if (read.has_epilogue)
		first_row |= UWC_CACHE_HAS_EPILOGUE;
	uwc_put(functions, code.start, 8);
	uwc_put(functions, code.end - code.start, 4);
	uwc_put(functions, first_row, 4);
	functions->count++;
	return error;
}

static void put_segments(struct uwc_le_writer *buffer, const struct uwc_binary *binary)
{
	for (; buffer->count < binary->segment_count; buffer->count++)
		uwc_put_segment(buffer, &binary->segments[buffer->count]);
}

static int assemble(struct uwc_le_writer *file, const struct encoder *encoder,
		    const struct uwc_binary *binary, const struct uwc_cache_key *key)
{
	uint64_t size = UWC_CACHE_HEADER_BYTES;

	for (size_t i = 0; i < UWC_CACHE_ARRAY_COUNT; i++) {
		if (encoder->arrays[i].error)
			return encoder->arrays[i].error;
		size += encoder->arrays[i].size;
	}
	if (size > UWC_CACHE_MAX_ENTRY_BYTES)
		return UNWCORE_E_LIMIT;
	file->bytes = malloc(size);
	if (!file->bytes)
		return UNWCORE_E_NO_MEMORY;
	file->capacity = size;
	uwc_put_bytes(file, UWC_CACHE_MAGIC, strlen(UWC_CACHE_MAGIC));
	uwc_put(file, UWC_CACHE_VERSION, 4);
	uwc_put(file, UWC_CACHE_REVISION, 4);
	uwc_put(file, size, 8);
	uwc_put(file, 0, 8); /* for the checksum */
	uwc_put(file, key->source_hash, 8);
	uwc_put(file, binary->entry, 8);
	uwc_put(file, binary->arch->elf_machine, 2);
	uwc_put(file, binary->arch->word_size, 1);
	uwc_put(file, key->kind, 1);
	uwc_put(file, key->id_is_hash, 1);
	uwc_put(file, key->id_size, 1);
	uwc_put(file, 0, 2);
	uwc_put_bytes(file, key->id, sizeof(key->id));
	for (size_t i = 0; i < UWC_CACHE_ARRAY_COUNT; i++)
		uwc_put(file, encoder->arrays[i].count, 4);
	uwc_put(file, 0, 4);
	for (size_t i = 0; i < UWC_CACHE_ARRAY_COUNT; i++)
		uwc_put_bytes(file, encoder->arrays[i].bytes, encoder->arrays[i].size);
	uwc_seal_envelope(file);
	return 0;
}

int uwc_cache_encode(const struct uwc_binary *binary, const struct uwc_cache_key *key,
		     struct uwc_table *table, struct uwc_cache_entry *decoded)
{
	struct encoder encoder = { .known.account = &table->account,
				   .arena.account = &table->account };
	struct uwc_le_writer file = { 0 };
	int error = 0;

	put_segments(&encoder.arrays[UWC_CACHE_SEGMENTS], binary);
	for (size_t entry = 0; entry < table->count && !error; entry++)
		error = uwc_must_stop() ? UNWCORE_E_NO_MEMORY
					: put_function(&encoder, table, entry);
	if (!error)
		error = assemble(&file, &encoder, binary, key);
	for (size_t i = 0; i < UWC_CACHE_ARRAY_COUNT; i++)
		free(encoder.arrays[i].bytes);
	uwc_map_clear(&encoder.known, NULL);
	uwc_arena_clear(&encoder.arena);
	if (table->account.out_of_memory)
		error = UNWCORE_E_NO_MEMORY;
	decoded->bytes = file.bytes;
	/* A damaged binary can give a table that no entry can express. */
	return error ? error : uwc_cache_decode(file.bytes, file.size, decoded);
}
