/* SPDX-License-Identifier: MIT */
/* Putting together what symbols, debug information and the code itself say of a vaddr. */
#include "names/description.h"

#include "names/dwarf/source.h"
#include "names/function.h"
#include "names/gnat.h"
#include "names/go/source.h"

/* An executable segment may hold constants too. In doubt the answer is yes. */
static bool is_code(struct uwc_binary *binary, uint64_t vaddr)
{
	const struct uwc_segment *segment = uwc_binary_segment(binary, vaddr);
	struct uwc_range range;

	if (binary->file && binary->arch)
		return uwc_binary_code_range(binary, vaddr, &range);
	return segment ? segment->executable : binary->segment_count == 0;
}

static enum unwcore_unnamed why_unnamed(struct uwc_linkage *linkage, uint64_t vaddr,
					bool is_in_function)
{
	struct uwc_binary *binary = linkage->binary;

	if (!is_in_function && !is_code(binary, vaddr))
		return UNWCORE_UNNAMED_NOT_CODE;
	if (uwc_linkage_symtab(linkage, UWC_SYMTAB_FULL)->file ||
	    uwc_linkage_symtab(linkage, UWC_SYMTAB_DEBUG)->file)
		return UNWCORE_UNNAMED_NO_SYMBOL;
	return binary->file ? UNWCORE_UNNAMED_STRIPPED : UNWCORE_UNNAMED_NO_BINARY;
}

static bool names_function(const struct uwc_source_frames *source)
{
	return source->count && source->frames[0].name;
}

/* Adds what DWARF says, or else Go's own table. That also knows better than a label. */
static void add_source(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags, bool is_label,
		       struct uwc_description *found)
{
	bool wants_frames = flags & (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES);

	if (wants_frames || !found->symbol)
		found->source = uwc_dwarf_source(binary, vaddr, flags, !found->symbol);
	if (found->symbol && found->source.count)
		found->symbol = uwc_dwarf_own_symbol(binary, vaddr, found->symbol);
	if (found->symbol && !is_label ? found->source.count || !wants_frames
				       : names_function(&found->source))
		return;

	struct uwc_source_frames go = uwc_go_source(binary, vaddr, flags);

	if (!go.count)
		return;
	found->source = go;
	if (is_label && names_function(&go))
		found->symbol = NULL;
}

struct uwc_description uwc_describe(struct uwc_binary *binary, uint64_t vaddr, uint32_t flags)
{
	struct uwc_linkage *linkage = uwc_linkage_of(binary);

	if (!linkage)
		return (struct uwc_description){ 0 };

	struct uwc_function function = uwc_function_at(linkage, vaddr);
	struct uwc_description found = { .symbol = function.name,
					 .start = function.start,
					 .is_stub = function.is_stub };

	if (!found.is_stub)
		add_source(binary, vaddr, flags, function.is_label, &found);
	if (!found.symbol && names_function(&found.source))
		found.start = found.source.start;
	else if (!found.symbol)
		found.unnamed = why_unnamed(linkage, vaddr, found.start != 0);
	if (!(flags & UNWCORE_NAMING_MANGLED))
		uwc_gnat_respell(binary, &found);
	return found;
}

uint8_t uwc_mode_mask(struct uwc_binary *binary)
{
	if (binary->arch)
		return binary->arch->mode_mask;

	struct uwc_linkage *linkage = uwc_linkage_of(binary);

	return linkage ? uwc_linkage_symtab(linkage, UWC_SYMTAB_DEBUG)->mode_mask : 0;
}
