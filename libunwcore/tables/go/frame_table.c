/* SPDX-License-Identifier: MIT */
/*
 * Go's function table as a source of rules. Go's linker writes .debug_frame from the same frame
 * sizes, and these are the same rules, so that stripping a program does not change its chains.
 *
 *   With a link register:                  Without:
 *
 *   sp + size | the caller's frame | CFA   sp + size + 8 | the caller's frame | CFA
 *             | locals             |       sp + size     | return address     |
 *   sp        | return address     |       sp            | locals             |
 *
 * While the size is 0, the return address is still in the link register.
 *
 * The walk learns from the code where the runtime switches stacks and where a goroutine starts. The
 * rules for the cache have to do without, so they go by the functions' flags and names.
 */
#include <stdlib.h>

#include "base/strings.h"
#include "tables/go/pclntab.h"
#include "tables/table.h"

struct frame_table {
	struct uwc_table table;
	const struct uwc_arch *arch;
	struct uwc_pclntab pclntab;
	bool is_for_cache;

	/* The function that was last asked about. */
	size_t count_up_to; /* its number plus 1, or 0 for none */
	struct uwc_go_function function;
	uwc_go_runs sizes; /* none if it has no rules */
	bool has_epilogue;
	bool is_root;
	bool switches_stacks; /* only for the cache */
};

static uint64_t entry_start(const struct uwc_table *table, size_t entry)
{
	return uwc_pclntab_start(&((const struct frame_table *)table)->pclntab, entry);
}

/* Signal handlers count as switches too: only its code tells the trampoline that they return to. */
static void mark_for_cache(struct frame_table *go)
{
	const char *name = uwc_pclntab_function_name(&go->pclntab, go->function.name);

	if (!name)
		name = "";
	go->switches_stacks = go->function.writes_sp || uwc_starts_with(name, "runtime.sigtramp") ||
			      uwc_starts_with(name, "runtime.cgoSigtramp") ||
			      uwc_starts_with(name, "runtime.sigreturn");
	/* These start a goroutine and a thread. */
	go->is_root = strcmp(name, "runtime.goexit") == 0 || strcmp(name, "runtime.clone") == 0;
}

static void read_function(struct frame_table *go, size_t entry)
{
	if (go->count_up_to == entry + 1)
		return;
	go->count_up_to = entry + 1;
	go->table.entries_read++;
	if (!uwc_pclntab_function(&go->pclntab, entry, &go->function, &go->sizes))
		go->sizes.count = 0;
	go->switches_stacks = false;
	go->is_root = go->function.is_top_frame && go->arch->link != UWC_NO_REG;
	if (go->is_for_cache && go->sizes.count && !go->is_root)
		mark_for_cache(go);
	go->has_epilogue = false;
	for (size_t i = 1; i < go->sizes.count; i++)
		go->has_epilogue |= go->sizes.items[i - 1].value && !go->sizes.items[i].value;
}

static struct uwc_table_entry read_entry(struct uwc_table *table, size_t entry)
{
	struct frame_table *go = (struct frame_table *)table;
	uint64_t start = entry_start(table, entry);

	read_function(go, entry);
	return (struct uwc_table_entry){ { start, go->sizes.count ? go->function.code.end : start },
					 go->has_epilogue };
}

static bool rule_at(struct uwc_table *table, size_t entry, uint64_t vaddr, struct uwc_rule *rule,
		    uint64_t *row_end)
{
	struct frame_table *go = (struct frame_table *)table;
	const struct uwc_arch *arch = go->arch;
	struct uwc_location ra;

	read_function(go, entry);

	const struct uwc_go_run *size = uwc_go_run_at(&go->sizes, vaddr);

	*row_end = size ? size->end : vaddr + 1;
	if (!size || size->value < 0 || size->value > INT32_MAX - arch->call_push)
		return false;
	if (go->is_root)
		ra = (struct uwc_location){ .where = UWC_UNDEFINED };
	else if (arch->link == UWC_NO_REG)
		ra = uwc_at_cfa(-arch->call_push);
	else
		ra = size->value ? uwc_at_cfa(-size->value) : uwc_is_reg(arch->link, 0);
	uwc_rule_init(rule, uwc_is_reg(arch->sp, size->value + arch->call_push), ra);
	if (go->switches_stacks)
		rule->flags = UWC_RULE_MAY_HAVE_SWITCHED;
	return true;
}

static void destroy_table(struct uwc_table *table)
{
	struct frame_table *go = (struct frame_table *)table;

	uwc_pclntab_close(&go->pclntab);
	free(go->sizes.items);
	free(go);
}

static const struct uwc_table_ops frame_ops = { entry_start, read_entry, rule_at, destroy_table };

struct uwc_table *uwc_table_open_go(struct uwc_binary *binary, bool for_cache)
{
	struct frame_table *go = calloc(1, sizeof(*go));

	if (!uwc_allocated(&binary->account, go))
		return NULL;

	struct uwc_section *whole = &go->pclntab.whole;

	/* The cache on disk tells tables apart by their bytes. */
	if (uwc_pclntab_open(&go->pclntab, binary, &go->table.account) != UWC_GO_FOUND ||
	    (for_cache && !uwc_section_load(whole))) {
		uwc_allocated(&binary->account, !go->table.account.out_of_memory);
		destroy_table(&go->table);
		return NULL;
	}
	go->arch = binary->arch;
	go->is_for_cache = for_cache;
	go->table.ops = &frame_ops;
	go->table.kind = UWC_TABLE_GO;
	go->table.source = (struct uwc_bytes){ whole->data, whole->data ? whole->size : 0,
					       go->pclntab.module.header_vaddr };
	go->table.method = UNWCORE_METHOD_CFI;
	go->table.count = go->pclntab.module.function_count;
	uwc_charge(&go->table.account, 0, sizeof(*go));
	return &go->table;
}
