/* SPDX-License-Identifier: MIT */
/* Remembering paths, since samples recur at the same instructions. It spares most of following. */
#include "code/context.h"
#include "skew/skid_paths.h"

/* It is followed by the endpoints, the calls and the probabilities of `after_return`. */
struct kept_paths {
	uint32_t work;
	int32_t return_pops;
	uint8_t return_steps, after_return_max, endpoint_count, call_count;
};

/* A hash stands for the start. A collision would give paths that are false, but well formed. */
static struct uwc_memo_key key_of(const struct uwc_path_start *start)
{
	const struct uwc_skid_distribution *skid = start->skid;
	const uint64_t fields[] = { uwc_hash(skid->at, (skid->max + 1) * sizeof(skid->at[0])),
				    start->pc.vaddr, start->pc.arch->id, (uint64_t)start->depth,
				    start->bases };

	return (struct uwc_memo_key){ uwc_hash(fields, sizeof(fields)),
				      uwc_module_identity(start->pc.module)->serial, 0 };
}

static size_t endpoint_bytes(const struct uwc_paths *paths)
{
	return paths->endpoint_count * sizeof(paths->endpoints[0]);
}

static size_t call_bytes(const struct uwc_paths *paths)
{
	return (paths->call_count - 1) * sizeof(paths->calls[0]);
}

static size_t after_return_bytes(const struct uwc_paths *paths)
{
	return (paths->after_return.max + 1) * sizeof(paths->after_return.at[0]);
}

static void keep(struct uwc_memo *memo, struct uwc_memo_key key, const struct uwc_paths *paths,
		 size_t work)
{
	uwc_memo_trim(memo);

	struct kept_paths *kept =
		uwc_memo_add(memo, key,
			     sizeof(*kept) + endpoint_bytes(paths) + call_bytes(paths) +
				     after_return_bytes(paths));

	if (!kept)
		return;
	*kept = (struct kept_paths){ work,
				     paths->return_pops,
				     paths->return_steps,
				     paths->after_return.max,
				     paths->endpoint_count,
				     paths->call_count };

	char *at = mempcpy(kept + 1, paths->endpoints, endpoint_bytes(paths));

	at = mempcpy(at, paths->calls + 1, call_bytes(paths));
	memcpy(at, paths->after_return.at, after_return_bytes(paths));
}

static void recall(const struct kept_paths *kept, struct uwc_paths *paths)
{
	const char *at = (const char *)(kept + 1);

	paths->return_pops = kept->return_pops;
	paths->return_steps = kept->return_steps;
	paths->after_return.max = kept->after_return_max;
	paths->endpoint_count = kept->endpoint_count;
	paths->call_count = kept->call_count;
	memcpy(paths->endpoints, at, endpoint_bytes(paths));
	at += endpoint_bytes(paths);
	memcpy(paths->calls + 1, at, call_bytes(paths));
	memcpy(paths->after_return.at, at + call_bytes(paths), after_return_bytes(paths));
}

size_t uwc_paths_find(struct uwc_code *code, const struct uwc_path_start *start,
		      struct uwc_paths *paths)
{
	/* A goal seldom recurs, and one instruction is soon followed. */
	if (start->has_goal || start->skid->max <= 1 || !start->pc.module)
		return uwc_paths_follow(code, start, paths);

	struct uwc_memo_key key = key_of(start);
	const struct kept_paths *kept = uwc_memo_find(&code->paths, key);

	if (kept) {
		recall(kept, paths);
		return kept->work;
	}

	size_t work = uwc_paths_follow(code, start, paths);

	keep(&code->paths, key, paths, work);
	return work;
}
