/* SPDX-License-Identifier: MIT */
/* Choosing the symbol for an address, without ever lending stripped code a neighbour's name. */
#include "names/function.h"

#include <gelf.h>

#include "tables/rules.h"

static bool find_sized(struct uwc_linkage *linkage, uint64_t vaddr, struct uwc_function *function)
{
	for (unsigned kind = 0; kind < UWC_SYMTAB_COUNT; kind++) {
		struct uwc_symtab *table = uwc_linkage_indexed_symtab(linkage, kind);
		const struct uwc_code_symbol *entry = uwc_symtab_function_at(table, vaddr);
		const char *name = entry ? uwc_symtab_name(table, entry, false, vaddr) : NULL;

		if (name) {
			*function = (struct uwc_function){ name, entry->start, false };
			return true;
		}
	}
	return false;
}

static bool find_stub(struct uwc_linkage *linkage, uint64_t vaddr, struct uwc_function *function)
{
	struct uwc_plt_stub stub;
	struct uwc_got_slot slot;
	struct uwc_function target;

	if (!uwc_binary_plt_stub(linkage->binary, vaddr, &stub) &&
	    !uwc_linkage_lazy_stub(linkage, vaddr, &stub))
		return false;
	*function = (struct uwc_function){ NULL, stub.start, true };
	if (!uwc_binary_got_slot(linkage->binary, stub.slot, &slot))
		return true;
	if (slot.kind == UWC_GOT_IMPORT)
		function->name = slot.name;
	else if (find_sized(linkage, slot.target, &target) && target.start == slot.target)
		function->name = target.name;
	return true;
}

/* Where the last function with a symbol ends, for a `vaddr` that is in none; or 0. */
static uint64_t end_of_previous(const struct uwc_linkage *linkage, uint64_t vaddr)
{
	uint64_t end = 0;

	for (unsigned kind = 0; kind < UWC_SYMTAB_COUNT; kind++) {
		const struct uwc_code_symbol *before =
			uwc_symtab_function_before(&linkage->symtabs[kind], vaddr);

		if (before)
			end = UWC_MAX(end, before->start + before->size);
	}
	return UWC_MIN(end, vaddr);
}

/* The nearest symbol without a size, if no function starts between it and `vaddr`. */
static bool find_label(struct uwc_linkage *linkage, uint64_t vaddr, uint64_t lowest_start,
		       bool trust_exports, struct uwc_function *function)
{
	const struct uwc_code_symbol *nearest = NULL;
	struct uwc_symtab *home = NULL;

	lowest_start = UWC_MAX(lowest_start, end_of_previous(linkage, vaddr));
	for (unsigned kind = 0; kind < UWC_SYMTAB_COUNT; kind++) {
		struct uwc_symtab *table = &linkage->symtabs[kind];
		const struct uwc_code_symbol *label = uwc_symtab_label_before(table, vaddr);

		if (label &&
		    (kind != UWC_SYMTAB_DYNAMIC || trust_exports || label->start == vaddr) &&
		    (!nearest || label->start > nearest->start)) {
			nearest = label;
			home = table;
		}
	}
	if (!nearest || nearest->start < lowest_start || vaddr - nearest->start >= nearest->size)
		return false;
	*function = (struct uwc_function){ uwc_symtab_name(home, nearest, true, vaddr),
					   nearest->start, false };
	return function->name != NULL;
}

struct uwc_function uwc_function_at(struct uwc_linkage *linkage, uint64_t vaddr)
{
	struct uwc_function function;
	struct uwc_range range = { 0, UINT64_MAX };
	/* Linkers merge neighbouring entries of an index such as ARM's, if they say the same. */
	const struct uwc_arch *arch = linkage->binary->arch;
	bool may_merge = arch && arch->index_format && arch->index_format->merges_functions;

	if (find_stub(linkage, vaddr, &function) || find_sized(linkage, vaddr, &function))
		return function;

	bool covered = uwc_rules_function(linkage->binary, vaddr, &range);
	/* Stripped neighbours of an exported label show only where they have unwind tables. */
	bool has_tables = covered || range.start > 0 || range.end < UINT64_MAX;

	/* The label at the start of a table entry is its function; later ones are inside it. */
	if (covered && !may_merge &&
	    find_label(linkage, range.start, range.start, true, &function) &&
	    find_label(linkage, vaddr, range.start, true, &(struct uwc_function){ 0 }))
		return function;
	if (find_label(linkage, vaddr, range.start, has_tables, &function))
		return function;
	function = (struct uwc_function){ NULL, 0, false };
	if (covered && !may_merge)
		function.start = range.start;
	else if (covered)
		function.start = UWC_MAX(range.start, end_of_previous(linkage, vaddr));
	return function;
}

static void add_range(struct uwc_binary *binary, uwc_boundaries *boundaries, uint64_t start,
		      uint64_t end)
{
	(void)(UWC_ARRAY_ADD(&binary->account, *boundaries, start) &&
	       UWC_ARRAY_ADD(&binary->account, *boundaries, end));
}

static void add_symbols(struct uwc_binary *binary, uwc_boundaries *boundaries,
			const struct uwc_code_symbol *symbols, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_range(binary, boundaries, symbols[i].start, symbols[i].start + symbols[i].size);
}

static void add_stubs(struct uwc_binary *binary, uwc_boundaries *boundaries,
		      const struct uwc_plt_stub *stubs, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add_range(binary, boundaries, stubs[i].start, stubs[i].end);
}

static void add_table_entries(struct uwc_binary *binary, uwc_boundaries *boundaries,
			      const struct uwc_segment *segment)
{
	struct uwc_range range;

	for (uint64_t at = segment->vaddr; at - segment->vaddr < segment->file_size;
	     at = range.end) {
		uwc_rules_function(binary, at, &range);
		add_range(binary, boundaries, range.start, range.end);
		if (range.end <= at)
			break;
	}
}

void uwc_function_boundaries(struct uwc_binary *binary, uwc_boundaries *boundaries)
{
	struct uwc_linkage *linkage = uwc_linkage_of(binary);
	const struct uwc_plt_stub *stubs;

	if (!linkage)
		return;
	for (unsigned kind = 0; kind < UWC_SYMTAB_COUNT; kind++) {
		const struct uwc_symtab *table = uwc_linkage_indexed_symtab(linkage, kind);

		add_symbols(binary, boundaries, table->functions.items, table->functions.count);
		add_symbols(binary, boundaries, table->labels.items, table->labels.count);
		for (size_t i = 0; i < table->labels.count; i++)
			add_range(binary, boundaries, table->labels.items[i].start,
				  table->labels.items[i].start + 1);
	}

	size_t stub_count = uwc_binary_plt_stubs(binary, &stubs);

	add_stubs(binary, boundaries, stubs, stub_count);
	add_stubs(binary, boundaries, linkage->tails.items, linkage->tails.count);
	for (size_t i = 0; i < binary->segment_count; i++) {
		const struct uwc_segment *segment = &binary->segments[i];

		add_range(binary, boundaries, segment->vaddr, segment->vaddr + segment->file_size);
		if (segment->executable)
			add_table_entries(binary, boundaries, segment);
	}
}

/*
 * objcopy rewrites the offsets in a debug file. Linkers put each segment at the first offset after
 * the one before that agrees with its address modulo its alignment, which restores them.
 */
size_t uwc_code_by_debug_file(const struct uwc_elf *debug,
			      struct uwc_segment code[UWC_MAX_RESTORED_SEGMENTS])
{
	size_t count = 0;
	uint64_t end = 0;
	GElf_Phdr segment;

	for (int i = 0; count < UWC_MAX_RESTORED_SEGMENTS && gelf_getphdr(debug->elf, i, &segment);
	     i++) {
		uint64_t start = segment.p_offset;

		if (segment.p_type != PT_LOAD)
			continue;
		if (segment.p_filesz != segment.p_memsz)
			start = end + (segment.p_vaddr - end) % UWC_MAX(segment.p_align, 1);
		if (segment.p_flags & PF_X)
			code[count++] = (struct uwc_segment){ segment.p_vaddr, start,
							      segment.p_memsz, .executable = true };
		/* How much of a writable segment was in the file is no longer known. */
		if (segment.p_flags & PF_W && segment.p_filesz != segment.p_memsz)
			break;
		end = start + segment.p_memsz;
	}
	return count;
}

bool uwc_vaddr_by_debug_file(const struct uwc_elf *debug, uint64_t file_off, uint64_t *vaddr)
{
	struct uwc_segment code[UWC_MAX_RESTORED_SEGMENTS];
	struct uwc_binary restored = { .segments = code,
				       .segment_count = uwc_code_by_debug_file(debug, code) };

	return uwc_binary_vaddr(&restored, file_off, vaddr);
}
