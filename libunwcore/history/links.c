/* SPDX-License-Identifier: MIT */
/*
 * A sample that shows a frame's caller went another way below that frame than a cut chain did, or
 * it would have been cut too. So the cut chain may have another caller, which no sample shows:
 *
 *      cfa      a whole sample    a cut sample
 *      0x9000   main
 *      0x8ff0   ping              export?
 *      0x8fe0   respond           respond     the last frame in the dump
 *      0x7000   write             compress
 *
 * The samples would be just the same if ping did call both, so the code is asked. A link is in
 * doubt if the code has another caller that would put the frame at the same CFA. Where the code
 * cannot tell, it is in doubt if it was seen often but with few leaves, since such a caller is
 * unlikely to have one more path. The doubt is lifted if another caller would have been seen:
 * samples fall in the bodies of several functions on the cut chain's own path, and all show this
 * caller.
 */
#include "history/links.h"

#include "base/map.h"
#include "code/context.h"
#include "history/other_callers.h"

enum {
	/*
	 * All of the first chains are surveyed. After those it is one in SURVEY_STEP if many chains
	 * are cut, one in SLOW_SURVEY_STEP if some are, and otherwise one in IDLE_SURVEY_STEP.
	 */
	FULL_SURVEY_CHAINS = 512,
	SURVEY_STEP = 32,
	SLOW_SURVEY_STEP = 64,
	IDLE_SURVEY_STEP = 256,
	/* One chain in REVIEW_STEP has its links judged again, even those that were trusted. */
	REVIEW_STEP = 32,
	PATH_BITS = 5,
	/* A link has few paths if they are within this limit, and each was seen often. */
	MAX_FEW_PATHS = 16,
	SIGHTINGS_PER_PATH = 8,
	/*
	 * Reading a large module's code is costly, so that waits until many chains need the link,
	 * or some do and it has few paths. "Many" is at least MANY_CHAINS, and one in
	 * MANY_CHAINS_SHARE of all chains; "some" likewise.
	 */
	MANY_CHAINS = 128,
	MANY_CHAINS_SHARE = 100,
	SOME_CHAINS = 32,
	SOME_CHAINS_SHARE = 1000,
	/*
	 * A doubt is lifted if samples fall in MIN_SAMPLED_FRAMES frames of the cut chain's path,
	 * and there is at least one such sample for every BORROWERS_PER_SAMPLE chains that borrow
	 * the link.
	 */
	MIN_SAMPLED_FRAMES = 3,
	BORROWERS_PER_SAMPLE = 16,
	MAX_PATH_FRAMES = 32,
};

static uint32_t uses_of(const struct uwc_link *link)
{
	return link->borrowers + link->sightings;
}

/* The module's pointer stays out of the hash, so that collisions are the same in every run. */
static uint64_t link_hash(uint64_t callee, const struct unwcore_frame *caller)
{
	return uwc_mix((uwc_mix(caller->vaddr) >> 16) + callee);
}

static uint64_t function_of(const struct unwcore_frame *frame)
{
	return frame->function ? frame->function : frame->vaddr;
}

static struct uwc_link *find_link(struct uwc_links *links, uint64_t callee,
				  const struct unwcore_frame *caller)
{
	uint64_t hash = link_hash(callee, caller);
	struct uwc_link *set = links->sets[hash >> (64 - UWC_LINK_SET_BITS)];
	struct uwc_link *rarest = set;
	uint32_t tag = (uint32_t)(hash >> 16);

	for (unsigned way = 0; way < UWC_LINK_WAYS; way++)
		if (set[way].tag == tag && set[way].module == caller->module)
			return &set[way];
	for (unsigned way = 1; way < UWC_LINK_WAYS; way++)
		if (uses_of(&set[way]) < uses_of(rarest))
			rarest = &set[way];
	*rarest = (struct uwc_link){ .module = caller->module, .tag = tag };
	return rarest;
}

static struct uwc_link *link_of(struct uwc_links *links, const struct unwcore_frame *callee,
				const struct unwcore_frame *caller)
{
	return find_link(links, function_of(callee), caller);
}

/* An entry with a CFA in place of the callee counts the chains that are cut at that frame. */
static struct uwc_link *cuts_at(struct uwc_links *links, const struct unwcore_frame *last)
{
	return find_link(links, last->cfa, last);
}

static void add_borrowers(struct uwc_link *link, uint32_t count)
{
	link->borrowers = UWC_MIN(link->borrowers + count, INT32_MAX);
}

/* A hash of a link, of the function of a leaf, and of how far that is below the link's callee. */
static uint64_t leaf_hash(uint32_t link_tag, const struct unwcore_frame *callee,
			  const struct unwcore_frame *leaf)
{
	uint64_t hash = uwc_mix(uwc_mix(leaf->function + link_tag) + callee->cfa - leaf->cfa);

	return uwc_mix(hash ^ hash >> 32);
}

/* Leaves that share a slot wear each other's count down, so that the commonest keeps it. */
static void count_leaf(struct uwc_links *links, uint64_t hash, uint32_t samples)
{
	struct uwc_leaf_count *leaf = &links->leaves[hash >> (64 - UWC_LEAF_BITS)];
	uint32_t tag = (uint32_t)(hash >> 16);

	if (leaf->tag == tag)
		leaf->samples = UWC_MIN(leaf->samples + samples, INT32_MAX);
	else if (leaf->samples > samples)
		leaf->samples -= samples;
	else
		*leaf = (struct uwc_leaf_count){ tag, samples };
}

static uint32_t leaf_samples(const struct uwc_links *links, uint64_t hash)
{
	const struct uwc_leaf_count *leaf = &links->leaves[hash >> (64 - UWC_LEAF_BITS)];

	return leaf->tag == (uint32_t)(hash >> 16) ? leaf->samples : 0;
}

/* Surveys are rare, so both tables have left the CPU's cache since the last. */
static void prefetch_survey(const struct uwc_links *links, const struct unwcore_chain *chain,
			    size_t first)
{
	for (size_t i = first; i + 1 < chain->frame_count; i++) {
		const struct unwcore_frame *callee = uwc_chain_frame(chain, i);
		uint64_t hash = link_hash(function_of(callee), uwc_chain_frame(chain, i + 1));
		const struct uwc_link *set = links->sets[hash >> (64 - UWC_LINK_SET_BITS)];

		__builtin_prefetch(set);
		__builtin_prefetch(&set[UWC_LINK_WAYS - 1].tag);
		hash = leaf_hash((uint32_t)(hash >> 16), callee, uwc_chain_frame(chain, first));
		__builtin_prefetch(&links->leaves[hash >> (64 - UWC_LEAF_BITS)]);
	}
}

/* The chain stands for so many samples. */
static void survey(struct uwc_links *links, const struct unwcore_chain *chain, uint32_t samples)
{
	size_t first = 0;

	while (first + 1 < chain->frame_count && !uwc_chain_frame(chain, first)->cfa)
		first++;

	const struct unwcore_frame *leaf = uwc_chain_frame(chain, first);

	prefetch_survey(links, chain, first);
	for (size_t i = first; i + 1 < chain->frame_count; i++) {
		const struct unwcore_frame *callee = uwc_chain_frame(chain, i);
		const struct unwcore_frame *caller = uwc_chain_frame(chain, i + 1);

		if (!callee->cfa || !uwc_link_is_certain(callee, caller))
			continue;

		struct uwc_link *link = link_of(links, callee, caller);
		uint64_t hash = leaf_hash(link->tag, callee, leaf);

		link->paths |= UINT32_C(1) << (hash >> (64 - PATH_BITS));
		link->sightings += link->sightings < UINT16_MAX;
		count_leaf(links, hash, samples);
	}
}

static bool is_many(const struct uwc_links *links, uint64_t chains)
{
	return chains >= MANY_CHAINS && chains * MANY_CHAINS_SHARE >= links->chain_count;
}

static bool is_some(const struct uwc_links *links, uint64_t chains)
{
	return chains >= SOME_CHAINS && chains * SOME_CHAINS_SHARE >= links->chain_count;
}

/* True for one number in `step`. The hash keeps them out of step with the program's loops. */
static bool is_chosen(uint64_t number, uint32_t step)
{
	return (uwc_mix(number) >> 32) * step <= UINT32_MAX;
}

void uwc_links_learn(struct uwc_links *links, const struct unwcore_chain *chain)
{
	uint32_t step = ++links->chain_count <= FULL_SURVEY_CHAINS ? 1
			: is_many(links, links->cut_count)	   ? SURVEY_STEP
			: is_some(links, links->cut_count)	   ? SLOW_SURVEY_STEP
								   : IDLE_SURVEY_STEP;

	if (is_chosen(links->chain_count, step))
		survey(links, chain, step);
	if (chain->end == UNWCORE_END_TRUNCATED) {
		links->cut_count++;
		add_borrowers(cuts_at(links, uwc_chain_frame(chain, chain->frame_count - 1)), 1);
	}
}

static bool has_few_paths(const struct uwc_link *link)
{
	int paths = __builtin_popcount(link->paths);

	return paths && paths <= MAX_FEW_PATHS && link->sightings >= paths * SIGHTINGS_PER_PATH;
}

/* Whether it is time to ask the code about a link that `borrowers` chains need. */
static bool is_worth_checking(const struct uwc_links *links, const struct uwc_link *link,
			      uint32_t borrowers)
{
	if (link->is_checked)
		return false;
	return is_many(links, borrowers) || (is_some(links, borrowers) && has_few_paths(link)) ||
	       (links->code && uwc_other_callers_are_cheap(links->code, link->module));
}

static bool is_in_doubt(const struct uwc_link *link)
{
	if (link->other_callers == UWC_OTHER_CALLERS_UNKNOWN)
		return link->is_checked && has_few_paths(link);
	return link->other_callers == UWC_OTHER_CALLERS_FOUND;
}

/*
 * Whether samples that show the link from frames[callee] have their leaves along this chain. Any
 * other caller would run the same functions on its way down, and so would be sampled in them too.
 */
static bool is_path_sampled(const struct uwc_links *links, const struct uwc_link *link,
			    const struct unwcore_frame *frames, size_t callee, uint32_t borrowers)
{
	uint64_t samples = 0;
	size_t sampled_frames = 0;

	for (size_t below = 0; below <= UWC_MIN(callee, MAX_PATH_FRAMES); below++) {
		uint32_t count = leaf_samples(
			links, leaf_hash(link->tag, &frames[callee], &frames[callee - below]));

		samples += count;
		sampled_frames += count > 0;
	}
	return sampled_frames >= MIN_SAMPLED_FRAMES && samples * BORROWERS_PER_SAMPLE >= borrowers;
}

/*
 * How many frames at a root only start the thread, and so have no rivals: clone and start_thread,
 * or _start and two frames in the C library.
 */
static size_t count_startup_frames(const struct unwcore_chain *chain)
{
	if (chain->end != UNWCORE_END_COMPLETE || chain->frame_count < 3)
		return 0;

	const struct unwcore_frame *root = &chain->frames[chain->frame_count - 1];

	return root[-1].module != root->module && root[-2].module == root[-1].module ? 3 : 2;
}

bool uwc_links_is_review(uint64_t number)
{
	return is_chosen(number, REVIEW_STEP);
}

static bool has_failed(const struct uwc_links *links)
{
	return links->code && links->code->account->out_of_memory;
}

void uwc_links_cut_doubtful(struct uwc_links *links, struct uwc_activations *table, uint32_t last,
			    struct unwcore_chain *chain, size_t unwound, uint64_t number)
{
	const struct unwcore_frame *frames = chain->frames;
	size_t count = chain->frame_count - count_startup_frames(chain);
	bool is_complete = chain->end == UNWCORE_END_COMPLETE;
	bool is_review = uwc_links_is_review(number);
	size_t first_caller = links->unfinished.caller;
	/* These include the waiting chains, so the first of many is judged as the last is. */
	uint32_t cuts = first_caller ? links->unfinished.cuts
				     : cuts_at(links, &frames[unwound - 1])->borrowers;
	struct uwc_activation *callee = &table->items[last];

	links->unfinished.caller = 0;
	for (size_t i = unwound - 1; i + 1 < chain->frame_count;
	     i++, callee = &table->items[callee->caller]) {
		if (i + 1 < first_caller)
			continue;
		if (i + 1 >= count || (callee->is_trusted && !is_review)) {
			callee->is_trusted = true;
			continue;
		}

		struct uwc_link *link = link_of(links, &frames[i], &frames[i + 1]);
		const struct uwc_link before = *link;

		add_borrowers(link, callee->is_trusted ? REVIEW_STEP : 1);

		uint32_t borrowers = UWC_MAX(link->borrowers, cuts);

		if (is_worth_checking(links, link, borrowers) &&
		    !is_path_sampled(links, link, frames, i, borrowers)) {
			link->is_checked = true;
			if (links->code)
				link->other_callers = uwc_find_other_callers(
					links->code, frames + i, count - i, is_complete);
		}
		if (has_failed(links)) {
			*link = before;
			links->unfinished.caller = i + 1;
			links->unfinished.cuts = cuts;
			return;
		}
		callee->is_trusted = !is_in_doubt(link);
		if (!callee->is_trusted && !is_path_sampled(links, link, frames, i, borrowers)) {
			chain->frame_count = (uint32_t)i + 1;
			chain->end = UNWCORE_END_TRUNCATED;
			return;
		}
	}
}
