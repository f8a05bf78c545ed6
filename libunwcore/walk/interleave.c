/* SPDX-License-Identifier: MIT */
/* Walking several stacks in step, so that their misses of the CPU's cache overlap. */
#include "walk/fast_path.h"

/* With fewer walks than this, a round is too short to hide a miss, so dumps are prefetched. */
#define FEWEST_TO_HIDE 20
/* With fewer than this, each goes on alone. */
#define FEWEST_INTERLEAVED 4
#define LINES_AHEAD 4

static void prefetch_leaf_entry(const struct uwc_fast_walk *fast)
{
	struct uwc_walk *walk = fast->walk;
	uint64_t pc = fast->state.regs.value[walk->arch->pc];
	const struct uwc_mapping *mapping = uwc_walk_mapping(walk, pc, false);

	if (mapping)
		__builtin_prefetch(uwc_addresses_home_of_key(
			&walk->worker->cache,
			uwc_address_key(walk->arch, pc + mapping->to_offset, false),
			mapping->serial));
}

static UWC_ALWAYS_INLINE void prefetch_dump(const struct uwc_fast_walk *fast)
{
	uint64_t at = fast->cfa - fast->dump_start;

	for (int line = 0; line < LINES_AHEAD && (at += UWC_CACHE_LINE) < fast->word_count; line++)
		__builtin_prefetch(fast->dump + at);
}

/* Each of these three keeps the walks that go on at the front, and returns their number. */
static size_t start_all(struct uwc_fast_walk **walks, size_t count)
{
	size_t going = 0;

	for (size_t i = 0; i < count; i++)
		prefetch_leaf_entry(walks[i]);
	for (size_t i = 0; i < count; i++)
		if (uwc_fast_start(walks[i]))
			walks[going++] = walks[i];
	return going;
}

static size_t read_all_returns(const struct uwc_address_cache *cache, struct uwc_fast_walk **walks,
			       size_t count)
{
	size_t going = 0;

	for (size_t i = 0; i < count; i++) {
		struct uwc_fast_walk *fast = walks[i];
		enum uwc_fast_status status;

		while ((status = uwc_fast_read_return(fast, cache)) == UWC_FAST_STOPPED &&
		       uwc_fast_resume(fast))
			continue;
		if (status == UWC_FAST_GOING)
			walks[going++] = fast;
	}
	return going;
}

static size_t add_all_callers(const struct uwc_address_cache *cache, struct uwc_fast_walk **walks,
			      size_t count)
{
	size_t going = 0;

	for (size_t i = 0; i < count; i++) {
		struct uwc_fast_walk *fast = walks[i];
		enum uwc_fast_status status = uwc_fast_add_caller(fast, cache);

		if (status == UWC_FAST_GOING ||
		    (status == UWC_FAST_STOPPED && uwc_fast_resume(fast)))
			walks[going++] = fast;
	}
	return going;
}

void uwc_fast_interleave(struct uwc_fast_walk **walks, size_t count)
{
	count = start_all(walks, count);
	while (count >= FEWEST_INTERLEAVED) {
		const struct uwc_address_cache *cache = &walks[0]->walk->worker->cache;

		count = add_all_callers(cache, walks, read_all_returns(cache, walks, count));
		for (size_t i = 0; count < FEWEST_TO_HIDE && i < count; i++)
			prefetch_dump(walks[i]);
	}
	for (size_t i = 0; i < count; i++)
		uwc_fast_finish(walks[i]);
}
