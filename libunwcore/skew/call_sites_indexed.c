/* SPDX-License-Identifier: MIT */
/*
 * Finding the caller of a function that has returned, by the index of a module's calls. This finds
 * callers that the dump does not name, such as those that were themselves called through a pointer.
 */
#include "code/call_sites.h"
#include "skew/site_sources.h"

/* The work of asking the index, in instructions followed. */
#define INDEX_WORK 200
#define MAX_INDEX_RANGES 4
/* For each range: the most calls to take from the index, and the most of those to visit. */
#define MAX_INDEXED_CALLERS 256
#define MAX_SITES 32

/* The callee and the functions that the dump names. The true caller tends to lie near them. */
struct known_code {
	size_t count;
	struct uwc_search_origin pcs[1 + 2 * UWC_FIRST_RETURN_ADDRESSES];
};

static uint64_t addr_of(const struct uwc_search_origin *named)
{
	return named->bias + named->pc.vaddr;
}

static uint64_t distance_from(const struct known_code *known_code, uint64_t addr)
{
	uint64_t least = UINT64_MAX;

	/* The first is the callee, which is no nearer to its true caller than to the others. */
	for (size_t i = 1; i < known_code->count; i++) {
		uint64_t other = addr_of(&known_code->pcs[i]);

		least = UWC_MIN(least, addr > other ? addr - other : other - addr);
	}
	return least;
}

/* Removes the call that is nearest to the known code, and returns it. */
static uint64_t take_nearest(const struct known_code *known_code, uint64_t bias, uint64_t *vaddrs,
			     size_t count)
{
	uint64_t least = UINT64_MAX;
	uint64_t *nearest = vaddrs;
	uint64_t taken;

	for (uint64_t *vaddr = vaddrs; vaddr < vaddrs + count; vaddr++) {
		uint64_t distance = distance_from(known_code, bias + *vaddr);

		if (distance < least) {
			least = distance;
			nearest = vaddr;
		}
	}
	taken = *nearest;
	*nearest = vaddrs[count - 1];
	return taken;
}

static void try_index_of(struct uwc_skew_search *search, struct uwc_returned_frame *from,
			 const struct known_code *known_code,
			 const struct uwc_search_origin *module)
{
	const struct uwc_callee *callee = &from->inner.last;
	uint64_t vaddrs[MAX_INDEXED_CALLERS];
	size_t count = uwc_code_callers(search->walk.code, &module->pc, search->index_extent,
					callee->start.vaddr ? &callee->start : &callee->info.pc,
					vaddrs, MAX_INDEXED_CALLERS);

	search->work += INDEX_WORK + count;
	for (size_t i = 0; i < UWC_MIN(count, MAX_SITES) &&
			   uwc_is_worth_trying(search, from, UWC_SITES_INDEXED, i);
	     i++) {
		struct uwc_pc pc = module->pc;
		struct uwc_frame_effect call;

		pc.vaddr = take_nearest(known_code, module->bias, vaddrs, count - i);
		/* The more calls are tried, the likelier it is that one fits the dump by chance. */
		if (uwc_code_frame_effect(search->walk.code, &pc, &call))
			uwc_try_call_site(search, from, module->bias + pc.vaddr + call.length,
					  uwc_weights->site_direct +
						  uwc_score_of_count(i + 1) *
							  uwc_weights->site_further / 10,
					  UNWCORE_METHOD_INFERRED);
	}
}

/* Searches the code around the callee, and around the first return addresses of the dump. */
void uwc_try_sites_in_index(struct uwc_skew_search *search, struct uwc_returned_frame *from)
{
	struct known_code known_code = { 1, { uwc_origin_from_info(&from->inner.last.info) } };
	struct uwc_range searched[MAX_INDEX_RANGES];
	const struct uwc_return_address *found;
	size_t count = 0;

	for (size_t i = 0;
	     i < UWC_FIRST_RETURN_ADDRESSES && (found = uwc_nth_return_address(search, i)); i++) {
		struct uwc_search_origin holder = uwc_origin_from_dump(found);

		if (!holder.pc.module)
			continue;
		known_code.count +=
			uwc_find_called(search, from, &holder, &known_code.pcs[known_code.count]);
		known_code.pcs[known_code.count++] = holder;
	}
	for (const struct uwc_search_origin *near = known_code.pcs;
	     near < known_code.pcs + known_code.count && count < MAX_INDEX_RANGES &&
	     uwc_is_worth_trying(search, from, UWC_SITES_INDEXED, count);
	     near++) {
		size_t known = 0;

		while (known < count && !uwc_range_has(searched[known], addr_of(near)))
			known++;
		if (known < count)
			continue;
		searched[count] =
			uwc_code_index_range(search->walk.code, &near->pc, search->index_extent);
		searched[count].start += near->bias;
		searched[count++].end += near->bias;
		try_index_of(search, from, &known_code, near);
	}
}
