/* SPDX-License-Identifier: MIT */
/*
 * Linkers and compilers fold functions that have the same code into one, which then has the symbols
 * of them all. The inline frames and lines are those of one of these twins, so its symbol has to be
 * shown with them. A true alias, such as malloc for __libc_malloc, is the better name and stays.
 */
#include <stdio.h>

#include "binary/linkage_tables.h"
#include "names/demangle.h"
#include "names/dwarf/dwarf.h"

#define MAX_IDENTIFIER_BYTES 256
#define MAX_COMMENT_BYTES 4096

/* How well a symbol fits a subprogram. */
enum fit {
	FITS_NOT,
	FITS_IDENTIFIER, /* as it would fit an overload, or another instance of a template */
	FITS_EXACTLY
};

/* The symbols of the function at one address. */
struct aliases {
	struct uwc_symtab *table;
	const struct uwc_code_symbol *first;
	const struct uwc_code_symbol *last;
};

static struct aliases aliases_at(struct uwc_linkage *linkage, uint64_t vaddr)
{
	struct aliases found = { 0 };

	for (unsigned kind = 0; kind < UWC_SYMTAB_COUNT && !found.last; kind++) {
		found.table = uwc_linkage_indexed_symtab(linkage, kind);
		found.first = found.last = uwc_symtab_function_at(found.table, vaddr);
	}
	while (found.last && found.first > found.table->functions.items &&
	       found.first[-1].start == found.last->start &&
	       found.last - found.first < UWC_MAX_NEIGHBOURS)
		found.first--;
	return found;
}

static bool is_mangled(const char *name)
{
	return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/*
 * The symbol may go on with a version or the suffix of a clone. It may also be another variant of
 * the same constructor or destructor, which has C1 for C2 or D1 for D2.
 */
static bool is_spelt(const char *symbol, const char *raw_name)
{
	size_t at = 0;

	for (; raw_name[at]; at++) {
		bool is_variant = at > 0 && is_mangled(raw_name) &&
				  strchr("CD", raw_name[at - 1]) && symbol[at] == '1' &&
				  raw_name[at] == '2';

		if (symbol[at] != raw_name[at] && !is_variant)
			return false;
	}
	return !symbol[at] || symbol[at] == '.' || symbol[at] == '@';
}

static enum fit fit_of(struct uwc_dwarf *dwarf, const char *symbol, Dwarf_Die *subprogram,
		       const char *raw_name)
{
	int length = (int)strcspn(raw_name, "<");
	char identifier[MAX_IDENTIFIER_BYTES];

	if (is_spelt(symbol, raw_name))
		return FITS_EXACTLY;
	if (!is_mangled(symbol) || is_mangled(raw_name))
		return FITS_NOT;
	/* gcc gives no linkage name to what is private to a unit. */
	snprintf(identifier, sizeof(identifier), "%d%.*s", length, length, raw_name);
	if (!strstr(symbol, identifier))
		return FITS_NOT;

	const struct uwc_dwarf_name *name = uwc_dwarf_name(dwarf, subprogram);
	int shown_length = UWC_ARRAY_RESERVE(dwarf->account, dwarf->text, UWC_MAX_DEMANGLED)
				   ? uwc_demangle(symbol, strcspn(symbol, ".@"), dwarf->text.items)
				   : 0;

	uwc_allocated(dwarf->account, shown_length >= 0);
	return shown_length > 0 && name && name->shown &&
			       strcmp(dwarf->text.items, name->shown) == 0
		       ? FITS_EXACTLY
		       : FITS_IDENTIFIER;
}

/* gold, lld and mold can fold functions, and each signs its output. GNU ld does neither. */
static bool linker_may_fold(const struct uwc_dwarf *dwarf)
{
	const struct uwc_elf *file = dwarf->file;
	char text[MAX_COMMENT_BYTES];
	struct uwc_section comment;

	if (dwarf->is_from_gold)
		return true;
	uwc_section_of(&comment, NULL, file, uwc_elf_section(file, ".comment"));

	size_t size =
		uwc_elf_read(file, comment.file_off, text, UWC_MIN(comment.size, sizeof(text)));

	return memmem(text, size, "LLD ", strlen("LLD ")) ||
	       memmem(text, size, "mold ", strlen("mold "));
}

/* Nothing in the file tells a twin's symbol from an alias, so this goes by who makes each. */
static bool may_be_twins(const struct uwc_dwarf *dwarf, const char *symbol, const char *own,
			 bool are_all_local)
{
	/* C++ and Rust have next to no aliases. */
	if (is_mangled(symbol) || is_mangled(own))
		return true;
	/* Names such as __libc_malloc are a library's own for what it exports under another. */
	if (strncmp(own, "__", 2) == 0)
		return false;
	/* gcc folds static functions. */
	return (are_all_local && own[0] != '_') || linker_may_fold(dwarf);
}

static bool has_overlap(struct uwc_range_index index, uint64_t vaddr)
{
	struct uwc_range_search search = uwc_range_index_search(index, vaddr);
	const struct uwc_owned_range *first = uwc_range_search_next(&search);
	const struct uwc_owned_range *other = first;

	while (other && other->owner == first->owner)
		other = uwc_range_search_next(&search);
	return other != NULL;
}

/* gold keeps the subprograms of all twins, also of a static one whose symbol is gone. */
static bool may_have_lost_symbol(struct uwc_dwarf *dwarf, const struct uwc_unit *unit,
				 uint64_t vaddr)
{
	if (!dwarf->is_from_gold)
		return false;
	uwc_dwarf_read_attributes(dwarf);
	return has_overlap(unit->subprograms[UWC_IN_NAMESPACES], vaddr) ||
	       has_overlap(UWC_RANGE_INDEX(dwarf->by_aranges), vaddr) ||
	       has_overlap(UWC_RANGE_INDEX(dwarf->by_attributes), vaddr);
}

/* What stands in for a lost symbol, or NULL. */
static const char *name_as_symbol(struct uwc_dwarf *dwarf, Dwarf_Die *subprogram)
{
	const struct uwc_dwarf_name *name = uwc_dwarf_name(dwarf, subprogram);

	if (!name)
		return NULL;
	return name->linkage_name ? name->linkage_name : name->shown;
}

/* NULL if no symbol fits the subprogram. */
static const char *choose(struct uwc_dwarf *dwarf, struct aliases aliases, const char *symbol,
			  Dwarf_Die *subprogram)
{
	const char *raw_name = uwc_dwarf_raw_name(dwarf, subprogram);
	enum fit best_fit = raw_name ? fit_of(dwarf, symbol, subprogram, raw_name) : FITS_EXACTLY;
	const char *best = symbol;
	bool are_all_local = true;

	for (const struct uwc_code_symbol *alias = aliases.first; alias <= aliases.last; alias++) {
		const char *name = best_fit < FITS_EXACTLY
					   ? uwc_symtab_string(aliases.table, alias->name)
					   : NULL;
		enum fit fit = name ? fit_of(dwarf, name, subprogram, raw_name) : FITS_NOT;

		are_all_local &= GELF_ST_BIND(alias->info) == STB_LOCAL;
		if (fit > best_fit) {
			best = name;
			best_fit = fit;
		}
	}
	if (best_fit == FITS_NOT)
		return NULL;
	return best != symbol && may_be_twins(dwarf, symbol, best, are_all_local) ? best : symbol;
}

const char *uwc_dwarf_choose_twin(struct uwc_dwarf *dwarf, uint64_t vaddr, const char *symbol)
{
	struct uwc_linkage *linkage = uwc_linkage_of(dwarf->binary);
	struct aliases aliases = linkage ? aliases_at(linkage, vaddr) : (struct aliases){ 0 };

	if (!aliases.last || (aliases.first == aliases.last && !dwarf->is_from_gold))
		return symbol;

	struct uwc_unit *unit = uwc_dwarf_unit_at(dwarf, vaddr);
	const struct uwc_owned_range *found = uwc_dwarf_subprogram_at(dwarf, unit, vaddr);
	const void *question[] = { symbol, found ? found->owner : NULL };
	uint64_t key = uwc_hash(question, sizeof(question));
	const char *chosen = uwc_map_find(&dwarf->twins, key, NULL, NULL);
	Dwarf_Die subprogram;

	if (!chosen && found && uwc_dwarf_entry_of(unit, found->owner, &subprogram)) {
		chosen = choose(dwarf, aliases, symbol, &subprogram);
		if (!chosen && may_have_lost_symbol(dwarf, unit, vaddr))
			chosen = name_as_symbol(dwarf, &subprogram);
		uwc_map_add(&dwarf->twins, key, (void *)(chosen ? chosen : symbol));
	}
	return chosen ? chosen : symbol;
}
