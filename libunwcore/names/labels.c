/* SPDX-License-Identifier: MIT */
/* Telling the labels that start functions in hand-written assembly from those inside them. */
#include "names/labels.h"

/* From worst to best. */
enum label_rank {
	RANK_NONE,
	RANK_LOCAL,
	RANK_GLOBAL,
	RANK_TABLE_START,
	RANK_FUNCTION
};

struct choice {
	struct uwc_symtab *table;
	const struct uwc_code_symbol *label;
	enum label_rank rank;
};

static enum label_rank rank_of(const struct uwc_code_symbol *label, uint64_t start,
			       enum uwc_extent_kind kind)
{
	if (uwc_label_is_function(label))
		return RANK_FUNCTION;
	if (kind == UWC_EXTENT_TABLE && label->start == start)
		return RANK_TABLE_START;
	return kind == UWC_EXTENT_UNKNOWN || uwc_label_is_global(label) ? RANK_GLOBAL : RANK_LOCAL;
}

/* Of a function's local labels the first is its name. Any other label starts a new function. */
static bool is_better(const struct choice *one, const struct choice *other)
{
	if (one->rank != other->rank)
		return one->rank > other->rank;
	return one->rank == RANK_LOCAL ? one->label->start < other->label->start
				       : one->label->start > other->label->start;
}

/* NASM calls the label `.loop` in `f` "f.loop". Returns the label `f` for that, or else `label`. */
static const struct uwc_code_symbol *parent_of(struct uwc_symtab *table,
					       const struct uwc_code_symbol *label)
{
	const char *name =
		uwc_label_is_function(label) ? NULL : uwc_symtab_string(table, label->name);
	const char *dot = name ? strchr(name, '.') : NULL;
	size_t at = label - table->labels.items;

	for (unsigned steps = 0; dot && at-- > 0 && steps < UWC_MAX_NEIGHBOURS; steps++) {
		const struct uwc_code_symbol *earlier = &table->labels.items[at];
		const char *other = uwc_symtab_string(table, earlier->name);

		if (!other || strchr(other, '.'))
			continue;
		if (strncmp(other, name, dot - name) == 0 && !other[dot - name])
			return earlier;
		if (at == 0 || earlier[-1].start != earlier->start)
			break;
	}
	return label;
}

struct uwc_function uwc_label_at(struct uwc_linkage *linkage, uint64_t start,
				 enum uwc_extent_kind kind, uint64_t vaddr)
{
	struct choice best = { 0 };

	for (unsigned source = 0; source < UWC_SYMTAB_COUNT; source++) {
		struct uwc_symtab *table = &linkage->symtabs[source];
		size_t at = UWC_ARRAY_UP_TO(table->labels, vaddr);
		/* Stripped functions may follow an exported label, so it needs known bounds. */
		uint64_t lowest =
			kind == UWC_EXTENT_UNKNOWN && source == UWC_SYMTAB_DYNAMIC ? vaddr : start;

		for (unsigned steps = 0; at-- > 0 && table->labels.items[at].start >= lowest &&
					 steps < UWC_MAX_NEIGHBOURS;
		     steps++) {
			const struct uwc_code_symbol *label = &table->labels.items[at];
			struct choice choice = { table, label, rank_of(label, start, kind) };

			if (vaddr - label->start < label->size && is_better(&choice, &best))
				best = choice;
		}
	}
	if (!best.label)
		return (struct uwc_function){ 0 };
	start = parent_of(best.table, best.label)->start;
	return (struct uwc_function){
		.name = uwc_symtab_name(best.table, uwc_symtab_label_before(best.table, start),
					true, vaddr),
		.start = start,
		.is_label = true
	};
}
