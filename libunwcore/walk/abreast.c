/* SPDX-License-Identifier: MIT */
/* Walking several stacks in step, so that their misses of the CPU's cache overlap. */
#include "walk/run.h"

/* Below the first, a round is too short to hide a miss. Below the second, each goes on alone. */
#define FEWEST_TO_HIDE 20
#define FEWEST_ABREAST 4
#define LINES_AHEAD 4

static void ask_for_leaf(const struct uwc_run *run)
{
	struct uwc_walk *walk = run->walk;
	uint64_t pc = run->state.regs.value[walk->arch->pc];
	const struct uwc_mapping *mapping = uwc_walk_mapping(walk, pc, false);

	if (mapping)
		__builtin_prefetch(uwc_sites_home(
			&walk->worker->sites,
			uwc_site_key(walk->arch, pc + mapping->to_offset, false), mapping->serial));
}

static UWC_ALWAYS_INLINE void ask_for_next_frames(const struct uwc_run *run)
{
	uint64_t at = run->cfa - run->dump_start;

	for (int line = 0; line < LINES_AHEAD && (at += UWC_CACHE_LINE) < run->word_count; line++)
		__builtin_prefetch(run->dump + at);
}

/* Each of these three keeps the runs that go on at the front, and returns their number. */
static size_t start_all(struct uwc_run **runs, size_t count)
{
	size_t going = 0;

	for (size_t i = 0; i < count; i++)
		ask_for_leaf(runs[i]);
	for (size_t i = 0; i < count; i++)
		if (uwc_run_start(runs[i]))
			runs[going++] = runs[i];
	return going;
}

static size_t leave_all(const struct uwc_sites *sites, struct uwc_run **runs, size_t count)
{
	size_t going = 0;

	for (size_t i = 0; i < count; i++) {
		struct uwc_run *run = runs[i];
		enum uwc_pace pace;

		while ((pace = uwc_run_leave(run, sites)) == UWC_PACE_STOPPED &&
		       uwc_run_restart(run))
			continue;
		if (pace == UWC_PACE_GOING)
			runs[going++] = run;
	}
	return going;
}

static size_t arrive_all(const struct uwc_sites *sites, struct uwc_run **runs, size_t count)
{
	size_t going = 0;

	for (size_t i = 0; i < count; i++) {
		struct uwc_run *run = runs[i];
		enum uwc_pace pace = uwc_run_arrive(run, sites);

		if (pace == UWC_PACE_GOING || (pace == UWC_PACE_STOPPED && uwc_run_restart(run)))
			runs[going++] = run;
	}
	return going;
}

void uwc_runs_finish_abreast(struct uwc_run **runs, size_t count)
{
	count = start_all(runs, count);
	while (count >= FEWEST_ABREAST) {
		const struct uwc_sites *sites = &runs[0]->walk->worker->sites;

		count = arrive_all(sites, runs, leave_all(sites, runs, count));
		for (size_t i = 0; count < FEWEST_TO_HIDE && i < count; i++)
			ask_for_next_frames(runs[i]);
	}
	for (size_t i = 0; i < count; i++)
		uwc_run_finish(runs[i]);
}
