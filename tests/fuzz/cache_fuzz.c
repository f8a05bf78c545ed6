/* SPDX-License-Identifier: MIT */
/* Decodes the input as a cache entry with a right length and checksum, and applies its rules. */
#include <stdlib.h>

#include "tables/cache/entry.h"
#include "walk/apply.h"

#define LENGTH_AT 16
#define MAX_ROWS 64

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void put_word(uint8_t *at, uint64_t value)
{
	value = htole64(value);
	memcpy(at, &value, sizeof(value));
}

static void apply_rows(struct uwc_table *table, size_t entry, const struct uwc_arch *arch,
		       const struct uwc_stack *stack)
{
	struct uwc_regs callee = { .known = UWC_BIT(arch->reg_count) - 1 }, caller;
	uint64_t vaddr = table->ops->start(table, entry), cfa;
	struct uwc_rule rule;

	for (size_t row = 0; row < MAX_ROWS && vaddr < table->ops->read(table, entry).function.end;
	     row++)
		if (table->ops->rule_at(table, entry, vaddr, &rule, &vaddr) > 0)
			uwc_rule_apply(&rule, arch, stack, &callee, &caller, &cfa);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t *bytes = size >= UWC_CACHE_ENVELOPE_BYTES ? malloc(size) : NULL;
	struct uwc_cache_entry view;
	struct uwc_table *table;

	if (!bytes)
		return 0;
	memcpy(bytes, data, size);
	put_word(bytes + LENGTH_AT, size);
	put_word(bytes + UWC_CACHE_CHECKSUM_AT, uwc_cache_checksum(bytes, size));
	if (uwc_cache_decode(bytes, size, &view) != 0) {
		free(bytes);
		return 0;
	}

	struct uwc_stack stack = { .bytes = data, .size = size, .word_size = view.arch->word_size };

	table = uwc_cache_table(NULL, &view);
	if (!table)
		return 0;
	for (size_t entry = 0; entry < table->count; entry++)
		apply_rows(table, entry, view.arch, &stack);
	table->ops->destroy(table);
	return 0;
}
