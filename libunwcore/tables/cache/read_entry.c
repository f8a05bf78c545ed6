/* SPDX-License-Identifier: MIT */
/* Checking a cache entry, and reading it as a table. */
#include <dwarf.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/bytes.h"
#include "tables/cache/entry.h"

/* These numbers are on disk. Should they ever change in memory, translate them here. */
_Static_assert(UWC_UNDEFINED == 0 && UWC_AT_CFA == 1 && UWC_IS_CFA == 2 && UWC_AT_REG == 3 &&
		       UWC_IS_REG == 4 && UWC_AT_EXPR == 5 && UWC_IS_EXPR == 6 &&
		       UWC_EXPR_OP == 7 && UWC_RULE_SIGNAL == 1 && UWC_RULE_MAY_HAVE_SWITCHED == 4,
	       "the rules of format 1");
_Static_assert(UWC_TABLE_EH_FRAME == 0 && UWC_TABLE_DEBUG_FRAME == 1 && UWC_TABLE_ARCH_INDEX == 2 &&
		       UWC_TABLE_GO == 3,
	       "the tables of format 1");
_Static_assert(UWC_MAX_REGS >= 33 && UWC_RULE_SLOTS >= 72, "the largest rule of format 1");

static const uint8_t item_bytes[UWC_CACHE_ARRAY_COUNT] = {
	UWC_CACHE_SEGMENT_BYTES, UWC_CACHE_FUNCTION_BYTES, UWC_CACHE_ROW_BYTES,
	UWC_CACHE_RULE_BYTES,	 UWC_CACHE_SLOT_BYTES,
};

struct cached_function {
	uint64_t start;
	uint32_t size;
	uint32_t first_row;
	uint32_t end_row;
	bool has_epilogue;
};

struct row {
	uint32_t end; /* from the function's start */
	uint32_t rule;
};

struct cached_table {
	struct uwc_table table;
	struct uwc_cache_entry decoded;
};

static const uint8_t *item(const struct uwc_cache_entry *decoded, enum uwc_cache_array array,
			   size_t index)
{
	return decoded->arrays[array] + index * item_bytes[array];
}

struct uwc_segment uwc_cache_segment_at(const uint8_t *bytes)
{
	uint32_t flags = uwc_le32(bytes + 24);

	return (struct uwc_segment){ uwc_le64(bytes), uwc_le64(bytes + 8), uwc_le64(bytes + 16),
				     !!(flags & PF_X), !!(flags & PF_W) };
}

struct uwc_segment uwc_cache_segment(const struct uwc_cache_entry *decoded, size_t index)
{
	return uwc_cache_segment_at(item(decoded, UWC_CACHE_SEGMENTS, index));
}

static struct cached_function function_at(const struct uwc_cache_entry *decoded, size_t index)
{
	const uint8_t *at = item(decoded, UWC_CACHE_FUNCTIONS, index);
	bool is_last = index + 1 == decoded->counts[UWC_CACHE_FUNCTIONS];
	uint32_t rows = uwc_le32(at + 12);
	uint32_t next_rows = is_last ? decoded->counts[UWC_CACHE_ROWS]
				     : uwc_le32(at + UWC_CACHE_FUNCTION_BYTES + 12);

	return (struct cached_function){ uwc_le64(at), uwc_le32(at + 8),
					 rows & ~UWC_CACHE_HAS_EPILOGUE,
					 next_rows & ~UWC_CACHE_HAS_EPILOGUE,
					 rows & UWC_CACHE_HAS_EPILOGUE };
}

static struct row row_at(const struct uwc_cache_entry *decoded, size_t index)
{
	const uint8_t *at = item(decoded, UWC_CACHE_ROWS, index);

	return (struct row){ uwc_le32(at), uwc_le32(at + 4) };
}

static struct uwc_location location_at(const uint8_t *at)
{
	return (struct uwc_location){ at[0], at[1], at[2], at[3], (int32_t)uwc_le32(at + 4) };
}

static bool read_rule(const struct uwc_cache_entry *decoded, size_t index, struct uwc_rule *rule)
{
	const uint8_t *at = item(decoded, UWC_CACHE_RULES, index);
	uint64_t first_slot = uwc_le32(at + 16);

	uwc_rule_init(rule, location_at(at), location_at(at + 8));
	rule->slot_count = uwc_le16(at + 20);
	rule->flags = uwc_le16(at + 22);
	if (rule->slot_count > UWC_RULE_SLOTS ||
	    first_slot + rule->slot_count > decoded->counts[UWC_CACHE_SLOTS])
		return false;
	for (size_t i = 0; i < rule->slot_count; i++)
		rule->slots[i] = location_at(item(decoded, UWC_CACHE_SLOTS, first_slot + i));
	return true;
}

static bool location_is_sound(const struct uwc_arch *arch, const struct uwc_rule *rule,
			      struct uwc_location location)
{
	bool is_branch = location.reg == DW_OP_skip || location.reg == DW_OP_bra;

	if (location.where > UWC_EXPR_OP || !uwc_arch_tracks(arch, location.base))
		return false;
	if (location.where == UWC_EXPR_OP)
		return !is_branch || (uint32_t)location.offset <= UWC_RULE_SLOTS;
	if (location.where == UWC_AT_EXPR || location.where == UWC_IS_EXPR) {
		if (location.offset < 0 ||
		    (uint32_t)location.offset + location.length > rule->slot_count)
			return false;
		for (int i = 0; i < location.length; i++)
			if (rule->slots[location.offset + i].where != UWC_EXPR_OP)
				return false;
	}
	return uwc_arch_tracks(arch, location.reg);
}

static bool rules_are_sound(const struct uwc_cache_entry *decoded)
{
	unsigned flags =
		decoded->key.kind == UWC_TABLE_GO ? UWC_RULE_MAY_HAVE_SWITCHED : UWC_RULE_SIGNAL;
	struct uwc_rule rule;

	for (size_t i = 0; i < decoded->counts[UWC_CACHE_RULES]; i++) {
		if (!read_rule(decoded, i, &rule) || rule.flags & ~flags ||
		    !location_is_sound(decoded->arch, &rule, rule.cfa) ||
		    !location_is_sound(decoded->arch, &rule, rule.ra) ||
		    rule.ra.where == UWC_EXPR_OP ||
		    (rule.cfa.where != UWC_IS_REG && rule.cfa.where != UWC_AT_REG &&
		     rule.cfa.where != UWC_IS_EXPR))
			return false;
		for (size_t slot = 0; slot < rule.slot_count; slot++)
			if (!location_is_sound(decoded->arch, &rule, rule.slots[slot]))
				return false;
	}
	return true;
}

static bool rows_are_sound(const struct uwc_cache_entry *decoded, struct cached_function function)
{
	uint32_t end = 0;

	if (function.first_row > function.end_row ||
	    function.end_row > decoded->counts[UWC_CACHE_ROWS])
		return false;
	for (size_t i = function.first_row; i < function.end_row; i++) {
		struct row row = row_at(decoded, i);

		if (row.end <= end || row.end > function.size ||
		    (row.rule >= decoded->counts[UWC_CACHE_RULES] && row.rule != UWC_CACHE_NO_RULE))
			return false;
		end = row.end;
	}
	return true;
}

static bool functions_are_sound(const struct uwc_cache_entry *decoded)
{
	uint64_t start = 0;

	for (size_t i = 0; i < decoded->counts[UWC_CACHE_FUNCTIONS]; i++) {
		struct cached_function function = function_at(decoded, i);

		if (function.start < start || function.size > UINT64_MAX - function.start ||
		    !rows_are_sound(decoded, function))
			return false;
		start = function.start;
	}
	return true;
}

uint64_t uwc_cache_checksum(const uint8_t *bytes, size_t size)
{
	return XXH3_64bits_withSeed(bytes + UWC_CACHE_ENVELOPE_BYTES,
				    size - UWC_CACHE_ENVELOPE_BYTES,
				    XXH3_64bits(bytes, UWC_CACHE_CHECKSUM_AT));
}

/* The envelope is the same in every version, so damage is never taken for a newer format. */
static int take_envelope(struct uwc_cursor *cursor, struct uwc_cache_entry *decoded)
{
	if (decoded->size < UWC_CACHE_ENVELOPE_BYTES ||
	    memcmp(uwc_take(cursor, strlen(UWC_CACHE_MAGIC)), UWC_CACHE_MAGIC,
		   strlen(UWC_CACHE_MAGIC)) != 0)
		return UNWCORE_E_DAMAGED;
	decoded->version = uwc_take_u32(cursor);
	decoded->revision = uwc_take_u32(cursor);
	if (uwc_take_u64(cursor) != decoded->size ||
	    uwc_take_u64(cursor) != uwc_cache_checksum(decoded->bytes, decoded->size))
		return UNWCORE_E_DAMAGED;
	return decoded->version == UWC_CACHE_VERSION ? 0 : UNWCORE_E_UNSUPPORTED;
}

static int take_header(struct uwc_cursor *cursor, struct uwc_cache_entry *decoded)
{
	struct uwc_cache_key *key = &decoded->key;

	key->source_hash = uwc_take_u64(cursor);
	decoded->entry_point = uwc_take_u64(cursor);

	uint16_t machine = uwc_take_u16(cursor);

	decoded->arch = uwc_arch_by_elf(machine, uwc_take_u8(cursor));
	key->kind = uwc_take_u8(cursor);
	key->id_is_hash = uwc_take_u8(cursor);

	uint8_t id_size = uwc_take_u8(cursor);

	uwc_take(cursor, 2);

	const uint8_t *id = uwc_take(cursor, UNWCORE_MAX_BUILD_ID);

	for (size_t i = 0; i < UWC_CACHE_ARRAY_COUNT; i++)
		decoded->counts[i] = uwc_take_u32(cursor);
	uwc_take(cursor, 4);
	for (size_t i = 0; i < UWC_CACHE_ARRAY_COUNT; i++)
		decoded->arrays[i] = uwc_take(cursor, (uint64_t)decoded->counts[i] * item_bytes[i]);
	if (cursor->failed || cursor->left || !id_size || id_size > UNWCORE_MAX_BUILD_ID ||
	    decoded->counts[UWC_CACHE_SEGMENTS] > UWC_CACHE_MAX_SEGMENTS)
		return UNWCORE_E_DAMAGED;
	memcpy(key->id, id, id_size);
	key->id_size = id_size;
	if (!decoded->arch || key->kind > UWC_TABLE_GO ||
	    (key->kind == UWC_TABLE_ARCH_INDEX && !decoded->arch->index_format))
		return UNWCORE_E_UNSUPPORTED;
	return 0;
}

int uwc_cache_decode(uint8_t *bytes, size_t size, struct uwc_cache_entry *decoded)
{
	struct uwc_cursor cursor = uwc_cursor_over(bytes, size, false);
	int error;

	*decoded = (struct uwc_cache_entry){ .bytes = bytes, .size = size };
	error = take_envelope(&cursor, decoded);
	if (!error)
		error = take_header(&cursor, decoded);
	if (!error && !(functions_are_sound(decoded) && rules_are_sound(decoded)))
		error = UNWCORE_E_DAMAGED;
	return error;
}

const char *uwc_cache_section(const struct uwc_cache_entry *decoded)
{
	if (decoded->key.kind == UWC_TABLE_ARCH_INDEX)
		return decoded->arch->index_format->name;
	if (decoded->key.kind == UWC_TABLE_GO)
		return ".gopclntab";
	return decoded->key.kind == UWC_TABLE_EH_FRAME ? ".eh_frame" : ".debug_frame";
}

static const struct uwc_cache_entry *decoded_of(const struct uwc_table *table)
{
	return &((const struct cached_table *)table)->decoded;
}

static uint64_t entry_start(const struct uwc_table *table, size_t entry)
{
	return uwc_le64(item(decoded_of(table), UWC_CACHE_FUNCTIONS, entry));
}

static struct uwc_table_entry read_entry(struct uwc_table *table, size_t entry)
{
	struct cached_function function = function_at(decoded_of(table), entry);

	return (struct uwc_table_entry){ { function.start, function.start + function.size },
					 function.has_epilogue };
}

static bool rule_at(struct uwc_table *table, size_t entry, uint64_t vaddr, struct uwc_rule *rule,
		    uint64_t *row_end)
{
	const struct uwc_cache_entry *decoded = decoded_of(table);
	struct cached_function function = function_at(decoded, entry);
	size_t low = function.first_row, high = function.end_row;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (row_at(decoded, middle).end <= vaddr - function.start)
			low = middle + 1;
		else
			high = middle;
	}
	*row_end = vaddr + 1;
	if (low == function.end_row)
		return false;

	struct row row = row_at(decoded, low);

	*row_end = function.start + row.end;
	return row.rule != UWC_CACHE_NO_RULE && read_rule(decoded, row.rule, rule);
}

static void destroy_table(struct uwc_table *table)
{
	free(decoded_of(table)->bytes);
	free(table);
}

static const struct uwc_table_ops cached_ops = { entry_start, read_entry, rule_at, destroy_table };

struct uwc_table *uwc_cache_table(struct uwc_account *account,
				  const struct uwc_cache_entry *decoded)
{
	struct cached_table *cached = malloc(sizeof(*cached));
	bool is_index = decoded->key.kind == UWC_TABLE_ARCH_INDEX;

	if (!uwc_allocated(account, cached)) {
		free(decoded->bytes);
		return NULL;
	}
	cached->decoded = *decoded;
	cached->table = (struct uwc_table){
		.ops = &cached_ops,
		.kind = decoded->key.kind,
		.method = is_index ? decoded->arch->index_format->method : UNWCORE_METHOD_CFI,
		.count = decoded->counts[UWC_CACHE_FUNCTIONS],
		.account.bytes = sizeof(*cached) + decoded->size,
	};
	return &cached->table;
}
