/* SPDX-License-Identifier: MIT */
/* Choosing among the names of one address. */
#include <gelf.h>

#include "base/bytes.h"
#include "base/strings.h"
#include "binary/symtab.h"

#define VERSION_HIDDEN 0x8000

/* Whether a symbol is only there for programs that were linked long ago, as cfree is for free. */
static bool is_old_version(const struct uwc_symtab *table, const struct uwc_code_symbol *entry,
			   const char *suffix)
{
	uint8_t version[2];

	if (*suffix)
		return suffix[1] != '@';
	return table->versions &&
	       uwc_elf_read(table->file, table->versions + 2 * (uint64_t)entry->index, version,
			    2) == 2 &&
	       uwc_le16(version) & VERSION_HIDDEN;
}

/*
 * Higher is better: the name that callers write, so sin rather than sinf32x. Among local names the
 * longest wins, as it does in perf.
 */
static uint64_t merit(const struct uwc_symtab *table, const struct uwc_code_symbol *entry,
		      const char *name)
{
	size_t length = strcspn(name, "@");
	size_t underscores = strspn(name, "_");
	unsigned binding = GELF_ST_BIND(entry->info);
	uint64_t score = GELF_ST_TYPE(entry->info) != STT_NOTYPE;

	score = score << 1 | (binding != STB_LOCAL);
	score = score << 1 | !is_old_version(table, entry, name + length);
	score = score << 1 | (GELF_ST_TYPE(entry->info) == STT_GNU_IFUNC);
	/* Neither a compiler's clone, such as f.localalias, nor glibc's internal alias. */
	score = score << 1 | (!memchr(name, '.', length) && !uwc_starts_with(name, "__GI_"));
	score = score << 8 | (UINT8_MAX - UWC_MIN(underscores, UINT8_MAX));
	score = score << 1 | (binding != STB_WEAK);
	return score << 32 | (binding == STB_LOCAL ? length : UINT32_MAX - length);
}

const char *uwc_symtab_name(struct uwc_symtab *table, const struct uwc_code_symbol *entry,
			    bool is_label, uint64_t vaddr)
{
	const struct uwc_code_symbol *entries =
		is_label ? table->labels.items : table->functions.items;
	size_t at = entry - entries + 1;
	const char *best = NULL;
	uint64_t best_merit = 0;
	bool lasting = vaddr - entry->start < entry->size;

	if (at == 1 || entry[-1].start != entry->start)
		return uwc_symtab_string(table, entry->name);
	if (lasting && (best = uwc_map_find_address(&table->best_names, entry)))
		return best;
	for (unsigned steps = 0;
	     at-- > 0 && entries[at].start == entry->start && steps < UWC_MAX_NEIGHBOURS; steps++) {
		const char *name = uwc_symtab_string(table, entries[at].name);

		lasting &= name && entries[at].size == entry->size;
		if (!name || vaddr - entry->start >= entries[at].size)
			continue;

		uint64_t score = merit(table, &entries[at], name);

		if (!best || score > best_merit ||
		    (score == best_merit && strcmp(name, best) < 0)) {
			best = name;
			best_merit = score;
		}
	}
	if (lasting && best)
		uwc_map_add(&table->best_names, (uintptr_t)entry, (void *)best);
	return best;
}
