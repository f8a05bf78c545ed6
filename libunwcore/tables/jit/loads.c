/* SPDX-License-Identifier: MIT */
/* Which piece of JIT code was at an address at a given time. */
#include "tables/jit/loads.h"

#include <stdlib.h>

/* Code may run a little before its load is logged. Much earlier, the clocks must differ. */
#define MAX_LOGGING_DELAY_NS UINT64_C(1000000000)

int uwc_jit_file_add(struct uwc_jit_file *table, uint64_t start, uint64_t size, uint64_t time,
		     const struct uwc_jit_code *body)
{
	if (size == 0 || size > UINT64_MAX - start)
		return 0;
	if (table->loads.count == UWC_JIT_MAX_LOADS)
		return UNWCORE_E_LIMIT;
	if (table->loads.count == 0 || time < table->first_time)
		table->first_time = time;

	struct uwc_jit_load load = {
		{ start, start + size }, time, .body = body, .order = table->loads.count
	};

	return UWC_ARRAY_ADD(table->arena.account, table->loads, load) ? 0 : UNWCORE_E_NO_MEMORY;
}

static uint64_t link_subtree(struct uwc_jit_load *loads, size_t count)
{
	if (count == 0)
		return 0;

	struct uwc_jit_load *root = &loads[count / 2];
	uint64_t left = link_subtree(loads, count / 2);
	uint64_t right = link_subtree(root + 1, count - count / 2 - 1);

	root->subtree_end = UWC_MAX(root->range.end, UWC_MAX(left, right));
	return root->subtree_end;
}

int uwc_jit_file_index(struct uwc_jit_file *table)
{
	if (!UWC_ARRAY_SORT(NULL, table->loads)) {
		uwc_jit_file_clear(table);
		return UNWCORE_E_NO_MEMORY;
	}
	link_subtree(table->loads.items, table->loads.count);
	return 0;
}

/* Of the pieces that hold an address: the last loaded by a time, and its neighbours in time. */
struct query {
	uint64_t addr;
	uint64_t time;
	const struct uwc_jit_load *before;
	const struct uwc_jit_load *after;
	size_t count_before;
};

static bool is_later(const struct uwc_jit_load *load, const struct uwc_jit_load *other)
{
	return load->time != other->time ? load->time > other->time : load->order > other->order;
}

static void visit(struct query *query, const struct uwc_jit_load *loads, size_t count)
{
	if (count == 0 || loads[count / 2].subtree_end <= query->addr)
		return;

	const struct uwc_jit_load *root = &loads[count / 2];

	visit(query, loads, count / 2);
	if (root->range.start > query->addr)
		return;
	if (query->addr < root->range.end && root->time <= query->time) {
		query->count_before++;
		if (!query->before || is_later(root, query->before))
			query->before = root;
	} else if (query->addr < root->range.end &&
		   (!query->after || is_later(query->after, root))) {
		query->after = root;
	}
	visit(query, root + 1, count - count / 2 - 1);
}

static struct query ask(const struct uwc_jit_file *table, uint64_t addr, uint64_t time)
{
	struct query query = { .addr = addr, .time = time };

	visit(&query, table->loads.items, table->loads.count);
	return query;
}

struct uwc_jit_match uwc_jit_file_match(const struct uwc_jit_file *table, uint64_t addr,
					uint64_t time)
{
	uint64_t clock_start = table->first_time - UWC_MIN(table->first_time, MAX_LOGGING_DELAY_NS);
	struct query query = ask(table, addr, UINT64_MAX);
	struct uwc_jit_match match = { query.before, 0, UINT64_MAX, query.count_before == 1,
				       table };

	if (query.count_before <= 1 || query.before->time == 0)
		return match;
	if (time == 0 || time < clock_start) {
		match.last_time = clock_start ? clock_start - 1 : 0;
		return match;
	}
	query = ask(table, addr, time);
	if (!query.before)
		query = ask(table, addr, query.after->time);
	return (struct uwc_jit_match){
		.load = query.before,
		.first_time = query.count_before > 1 && query.before->time <= time
				      ? UWC_MAX(query.before->time, 1)
				      : UWC_MIN(UWC_MAX(clock_start, 1), time),
		.last_time = query.after ? query.after->time - 1 : UINT64_MAX,
		.certain = true,
		.table = table,
	};
}

void uwc_jit_file_clear(struct uwc_jit_file *table)
{
	free(table->loads.items);
	uwc_arena_clear(&table->arena);
	uwc_map_clear(&table->bodies, NULL);
	*table = (struct uwc_jit_file){ 0 };
}
