/* SPDX-License-Identifier: MIT */
/*
 * Finding the caller of a function that has returned, by the index of a module's calls. This finds
 * callers that the dump does not name, such as those that were themselves called through a pointer.
 */
#include "code/sites.h"
#include "skew/callers.h"

/* The work of asking the index, in instructions followed. */
#define INDEX_WORK 200
#define MAX_NEIGHBOURHOODS 4
/* In each of them, so many calls are found, and so many of those are visited. */
#define MAX_INDEXED_CALLERS 256
#define MAX_SITES 32

/* Places near which a caller is likely to lie. */
struct landmarks {
	size_t count;
	struct uwc_landmark places[1 + 2 * UWC_FIRST_RETURNS];
};

static uint64_t addr_of(const struct uwc_landmark *named)
{
	return named->bias + named->place.vaddr;
}

static uint64_t distance_from(const struct landmarks *landmarks, uint64_t addr)
{
	uint64_t least = UINT64_MAX;

	/* The first is the callee, which is no nearer to its true caller than to the others. */
	for (size_t i = 1; i < landmarks->count; i++) {
		uint64_t other = addr_of(&landmarks->places[i]);

		least = UWC_MIN(least, addr > other ? addr - other : other - addr);
	}
	return least;
}

/* Removes the call that is nearest to a landmark, and returns it. */
static uint64_t take_nearest(const struct landmarks *landmarks, uint64_t bias, uint64_t *vaddrs,
			     size_t count)
{
	uint64_t least = UINT64_MAX;
	uint64_t *nearest = vaddrs;
	uint64_t taken;

	for (uint64_t *vaddr = vaddrs; vaddr < vaddrs + count; vaddr++) {
		uint64_t distance = distance_from(landmarks, bias + *vaddr);

		if (distance < least) {
			least = distance;
			nearest = vaddr;
		}
	}
	taken = *nearest;
	*nearest = vaddrs[count - 1];
	return taken;
}

static void try_index_of(struct uwc_skew_search *search, struct uwc_return *from,
			 const struct landmarks *landmarks, const struct uwc_landmark *module)
{
	const struct uwc_callee *callee = &from->origin.at;
	uint64_t vaddrs[MAX_INDEXED_CALLERS];
	size_t count = uwc_code_callers(search->walk.code, &module->place,
					callee->entry.vaddr ? &callee->entry : &callee->spot.place,
					vaddrs, MAX_INDEXED_CALLERS);

	search->work += INDEX_WORK + count;
	for (size_t i = 0; i < UWC_MIN(count, MAX_SITES) &&
			   uwc_is_worth_trying(search, from, UWC_SITES_INDEXED, i);
	     i++) {
		struct uwc_place place = module->place;
		struct uwc_fixup call;

		place.vaddr = take_nearest(landmarks, module->bias, vaddrs, count - i);
		/* That its function has a frame of the right size says less where many have. */
		if (uwc_code_fixup(search->walk.code, &place, &call))
			uwc_return_try(search, from, module->bias + place.vaddr + call.length,
				       uwc_weights->site_direct +
					       uwc_score_of_count(i + 1) *
						       uwc_weights->site_further / 10,
				       UNWCORE_METHOD_INFERRED);
	}
}

/* Searches the neighbourhood of the callee, and those of the first places that the dump names. */
void uwc_try_indexed(struct uwc_skew_search *search, struct uwc_return *from)
{
	struct landmarks landmarks = { 1, { uwc_landmark_of_spot(&from->origin.at.spot) } };
	struct uwc_range searched[MAX_NEIGHBOURHOODS];
	const struct uwc_dump_return *found;
	size_t count = 0;

	for (size_t i = 0; i < UWC_FIRST_RETURNS && (found = uwc_dump_return(search, i)); i++) {
		struct uwc_landmark holder = uwc_landmark_of_word(found);

		if (!holder.place.module)
			continue;
		landmarks.count +=
			uwc_find_called(search, from, &holder, &landmarks.places[landmarks.count]);
		landmarks.places[landmarks.count++] = holder;
	}
	for (const struct uwc_landmark *near = landmarks.places;
	     near < landmarks.places + landmarks.count && count < MAX_NEIGHBOURHOODS &&
	     uwc_is_worth_trying(search, from, UWC_SITES_INDEXED, count);
	     near++) {
		size_t known = 0;

		while (known < count && !uwc_range_has(searched[known], addr_of(near)))
			known++;
		if (known < count)
			continue;
		searched[count] = uwc_code_neighbourhood(search->walk.code, &near->place);
		searched[count].start += near->bias;
		searched[count++].end += near->bias;
		try_index_of(search, from, &landmarks, near);
	}
}
