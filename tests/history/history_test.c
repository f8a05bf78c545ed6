/* SPDX-License-Identifier: MIT */
/* The history stage, on chains made by hand. */
#include "tests/support/check.h"
#include "unwcore.h"

enum {
	MAX_DEPTH = 24,
	WINDOW = 8,
	DEFAULT_WINDOW = 1024,
	BLOCKED = 4096,
	TOP = 0x7000000,
};

struct stack {
	struct unwcore_frame frames[2 * MAX_DEPTH];
	uint32_t count;
	uint32_t rival_count;
	uint32_t end;
};

/* A frame of function `name` at a depth from the root. Its case picks one of two call sites. */
static struct unwcore_frame frame_of(char name, size_t depth)
{
	uint64_t function = (uint64_t)(name & 0x1f) << 12;
	uint64_t ip = function + (name & 0x20 ? 0x10 : 0x20);

	return (struct unwcore_frame){ .ip = ip,
				       .vaddr = ip,
				       .function = function,
				       .cfa = TOP - 64 * depth,
				       .method = UNWCORE_METHOD_CFI };
}

/* `path` runs from the root to the leaf. Its first `cut` frames are beyond the dump. */
static struct stack stack_of(const char *path, size_t cut)
{
	struct stack stack = { .end = cut ? UNWCORE_END_TRUNCATED : UNWCORE_END_COMPLETE };

	for (size_t depth = strlen(path); depth-- > cut;)
		stack.frames[stack.count++] = frame_of(path[depth], depth);
	stack.frames[0].method = UNWCORE_METHOD_SAMPLE;
	return stack;
}

static unwcore_history *history;
static struct stack window[DEFAULT_WINDOW + 1];
static size_t pushed;
static struct stack popped;

static void start_with(uint32_t lookahead)
{
	struct unwcore_history_options options = { sizeof(options), lookahead };

	unwcore_history_free(history);
	REQUIRE(unwcore_history_new(&options, &history) == 0);
}

static void start(void)
{
	start_with(WINDOW);
}

static int push(uint64_t thread, struct stack stack)
{
	struct stack *kept = &window[pushed++ % (DEFAULT_WINDOW + 1)];
	struct unwcore_chain chain = { .size = sizeof(chain),
				       .end = stack.end,
				       .thread = thread,
				       .frames = kept->frames,
				       .stride = sizeof(kept->frames[0]),
				       .frame_count = stack.count,
				       .rival_frame_count = stack.rival_count };

	*kept = stack;
	return unwcore_history_push(history, &chain);
}

static bool pop(bool flush)
{
	struct unwcore_chain chain = { .size = sizeof(chain) };

	if (unwcore_history_pop(history, flush, &chain) != 1)
		return false;
	REQUIRE(chain.frame_count <= 2 * MAX_DEPTH);
	memcpy(popped.frames, chain.frames, chain.frame_count * sizeof(popped.frames[0]));
	popped.count = chain.frame_count;
	popped.end = chain.end;
	CHECK_EQ(chain.rival_frame_count, 0);
	return true;
}

/* The path of the last chain popped, after "..." if it is cut. */
static const char *popped_path(void)
{
	static char path[2 * MAX_DEPTH + 4];
	size_t length = popped.end == UNWCORE_END_COMPLETE ? 0 : 3;

	memset(path, '.', length);
	for (size_t i = popped.count; i-- > 0;)
		path[length++] = (char)(popped.frames[i].ip >> 12 |
					(popped.frames[i].ip & 0x10 ? 0x60 : 0x40));
	path[length] = 0;
	return path;
}

static const char *through(uint64_t thread, struct stack stack)
{
	CHECK_EQ(push(thread, stack), 0);
	CHECK(pop(true));
	return popped_path();
}

static void a_cut_chain_gets_the_callers_seen_before(void)
{
	start();
	CHECK_STR(through(1, stack_of("abcd", 0)), "abcd");
	CHECK_STR(through(1, stack_of("abcef", 2)), "abcef");
	CHECK_EQ(popped.frames[2].method, UNWCORE_METHOD_CFI);
	CHECK_EQ(popped.frames[3].method, UNWCORE_METHOD_STITCHED);
	CHECK_EQ(popped.frames[4].cfa, TOP);
	CHECK_STR(through(1, stack_of("abcefg", 4)), "abcefg");
	CHECK_STR(through(2, stack_of("abcef", 2)), "...cef");
}

/* As stack_of(), with the last of the cut frames from the kernel. A '-' in those is a gap. */
static struct stack continued(const char *path, size_t cut, const char *recorded)
{
	struct stack stack = stack_of(path, cut);

	for (size_t i = strlen(recorded); i-- > 0;) {
		struct unwcore_frame frame = frame_of(recorded[i], 0);

		frame.cfa = 0;
		frame.method = UNWCORE_METHOD_RECORDED;
		frame.flags = recorded[i + 1] == '-' ? UNWCORE_FRAME_AFTER_GAP : 0;
		if (recorded[i] != '-')
			stack.frames[stack.count++] = frame;
	}
	return stack;
}

static void stitching_goes_on_beyond_the_kernels_frames(void)
{
	start();
	CHECK_STR(through(1, continued("abcdef", 4, "cd")), "...cdef");
	through(1, stack_of("abcdeg", 0));
	CHECK_STR(through(1, continued("abcdef", 4, "cd")), "abcdef");
	CHECK_EQ(popped.frames[3].method, UNWCORE_METHOD_RECORDED);
	CHECK_EQ(popped.frames[4].method, UNWCORE_METHOD_STITCHED);
	CHECK_STR(through(1, stack_of("abcdef", 4)), "abcdef");
}

static void stitching_fills_a_gap_in_the_kernels_frames(void)
{
	start();
	CHECK_STR(through(1, continued("abcdef", 4, "a-d")), "...adef");
	through(1, stack_of("abcdeg", 0));
	CHECK_STR(through(1, continued("abcdef", 4, "a-d")), "abcdef");
	CHECK_EQ(popped.frames[5].flags, 0);
}

static void the_kernels_frames_overrule_stitching(void)
{
	start();
	through(1, stack_of("abcdeg", 0));
	CHECK_STR(through(1, continued("abxdef", 4, "xd")), "...xdef");
}

static void a_starter_gets_the_root_of_its_thread(void)
{
	struct stack stack = continued("abcxyz", 5, "bcxy");

	stack.frames[stack.count - 1].flags = UNWCORE_FRAME_STARTER;
	start();
	through(1, stack_of("abcd", 0));
	CHECK_STR(through(2, stack), "...bcxyz");
	CHECK_STR(through(1, stack), "abcxyz");
	CHECK_EQ(popped.frames[5].method, UNWCORE_METHOD_STITCHED);
}

/* Here b calls main() from one site and exit() from another, and a runs constructors in i. */
static void samples_before_and_after_main_leave_the_starter_its_root(void)
{
	struct stack stack = continued("sabcxyz", 6, "bcxy");

	stack.frames[stack.count - 1].flags = UNWCORE_FRAME_STARTER;
	start();
	through(1, stack_of("sAij", 0));
	through(1, stack_of("sabcd", 0));
	CHECK_STR(through(1, stack), "sabcxyz");
	through(1, stack_of("saBe", 0));
	CHECK_STR(through(1, stack), "sabcxyz");
}

static void a_method_of_a_later_release_is_no_guess(void)
{
	struct stack whole = stack_of("abcd", 0);

	for (size_t i = 1; i < whole.count; i++)
		whole.frames[i].method = UNWCORE_METHOD_STITCHED + 1;
	start();
	CHECK_STR(through(1, whole), "abcd");
	CHECK_STR(through(1, stack_of("abcef", 2)), "abcef");
}

static void a_pop_that_is_refused_loses_no_chain(void)
{
	struct unwcore_chain uninitialised = { .size = UINT32_MAX };

	start();
	CHECK_EQ(push(1, stack_of("abcd", 0)), 0);
	CHECK_EQ(unwcore_history_pop(history, true, &uninitialised), UNWCORE_E_INVALID);
	CHECK(pop(true));
	CHECK_STR(popped_path(), "abcd");
}

static void a_cut_chain_waits_for_the_callers_seen_after(void)
{
	start();
	push(1, stack_of("abcd", 2));
	for (int i = 1; i <= WINDOW; i++) {
		CHECK(!pop(false));
		CHECK_EQ(push(1, stack_of("abc", i < WINDOW ? 2 : 0)), 0);
	}
	CHECK_EQ(push(1, stack_of("abcd", 2)), UNWCORE_E_LIMIT);
	CHECK(pop(false));
	CHECK_STR(popped_path(), "abcd");
}

static void a_whole_chain_is_ready_at_once(void)
{
	start();
	push(1, stack_of("ab", 0));
	CHECK(pop(false));
	CHECK(!pop(true));
}

static void a_changed_caller_blocks_for_a_while(void)
{
	start();
	through(1, stack_of("abcd", 0));
	through(1, stack_of("aBcd", 0));
	for (int i = 1; i < BLOCKED; i++)
		if (!CHECK_STR(through(1, stack_of("aBcde", 3)), "...cde"))
			return;
	CHECK_STR(through(1, stack_of("aBcde", 3)), "aBcde");
}

static void below_a_change_only_callers_seen_twice_count(void)
{
	start();
	through(1, stack_of("abcde", 0));
	through(1, stack_of("aBc", 0));
	CHECK_STR(through(1, stack_of("aBcde", 4)), "...e");
	through(1, stack_of("ax", 0));
	through(1, stack_of("aBcde", 0));
	CHECK_STR(through(1, stack_of("aBcde", 4)), "...cde");
}

static void recursion_is_told_apart_by_depth(void)
{
	start();
	through(1, stack_of("arRrr", 0));
	through(1, stack_of("arRrrRr", 3));
	CHECK_STR(through(1, stack_of("arRrrRrr", 6)), "arRrrRrr");
}

static void nothing_is_learnt_from_a_guess(void)
{
	struct stack guessed = stack_of("abc", 0);

	start();
	guessed.frames[1].method = UNWCORE_METHOD_INFERRED;
	through(1, guessed);
	CHECK_STR(through(1, stack_of("abcd", 2)), "...cd");
}

static void nothing_is_learnt_across_a_gap(void)
{
	struct stack gapped = stack_of("abcd", 0);

	start();
	gapped.frames[2].flags = UNWCORE_FRAME_AFTER_GAP;
	through(1, gapped);
	CHECK_STR(through(1, stack_of("abcde", 3)), "...cde");
	/* The same frames without the gap are news. */
	through(1, gapped);
	through(1, stack_of("abcd", 0));
	CHECK_STR(through(1, stack_of("abcde", 3)), "abcde");
}

/* Pushes 400 whole and 400 cut chains, in runs of `run`. Returns how many come out as `wanted`. */
static size_t count_results(const char *const *whole, const char *deep, size_t cut, size_t run,
			    const char *wanted)
{
	const size_t count = 400;
	const char *const *next = whole;
	size_t found = 0;

	start_with(0);
	for (size_t i = 0; i < 2 * count; i++) {
		if (!*next)
			next = whole;
		REQUIRE(push(1, i / run % 2 ? stack_of(deep, cut) : stack_of(*next++, 0)) == 0);
		while (pop(i + 1 == 2 * count))
			found += !strcmp(popped_path(), wanted);
	}
	return found;
}

/* These frames have no module, so only the samples can tell. `p` and `x` both call `r`. */
static void a_caller_with_few_paths_is_not_given_another(void)
{
	const char *const direct[] = { "abcprs", NULL };
	const char *const layered[] = { "abcpqrs", "abcpqrt", "abcpqrtu", NULL };

	for (size_t run = 1; run <= 400; run *= 20) {
		CHECK_EQ(count_results(direct, "abcxRzs", 4, run, "...Rzs"), 400);
		CHECK_EQ(count_results(direct, "abcxrzs", 4, run, "...rzs"), 400);
		CHECK_EQ(count_results(layered, "abcxqrzs", 5, run, "...rzs"), 400);
	}
}

static void samples_along_the_path_vouch_for_its_caller(void)
{
	const char *const along[] = { "abcpq", "abcpqr", "abcpqrs", NULL };
	const char *const beside[] = { "abcpq", "abcpqt", "abcpqtu", NULL };

	CHECK_EQ(count_results(along, "abcpqrsz", 4, 1, "abcpqrsz"), 400);
	CHECK_EQ(count_results(beside, "abcxqrsz", 4, 1, "...qrsz"), 400);
}

static void callers_that_took_turns_stay_in_doubt(void)
{
	start();
	through(1, stack_of("apr", 0));
	through(1, stack_of("axr", 0));
	for (int i = 0; i < 2 * BLOCKED; i++)
		through(1, stack_of("apr", 0));
	CHECK_STR(through(1, stack_of("axrz", 2)), "...rz");
}

static void a_root_in_use_outlives_many_threads(void)
{
	start();
	through(1, stack_of("abcd", 0));
	for (uint64_t thread = 2; thread < 100000; thread++) {
		through(thread, stack_of("abcdef", 0));
		if (thread % 5000 == 0 && !CHECK_STR(through(1, stack_of("abcde", 3)), "abcde"))
			return;
	}
}

static void a_cycle_of_callers_ends(void)
{
	struct stack stack = stack_of("abc", 1);

	start();
	through(1, stack);
	stack.frames[0] = frame_of('b', 1);
	stack.frames[1] = frame_of('c', 2);
	CHECK(strlen(through(1, stack)) <= strlen("...bcb"));
}

/* `path` with its last caller inferred, and the same from `other` as a lighter rival. */
static struct stack with_rival(const char *path, const char *other, size_t rival_count)
{
	struct stack stack = stack_of(path, 0);
	struct unwcore_frame *rival = &stack.frames[stack.count];

	stack.frames[0].weight = 40000;
	stack.frames[1].method = UNWCORE_METHOD_INFERRED;
	memcpy(rival, stack_of(other, 0).frames, rival_count * sizeof(*rival));
	rival[0].flags = UNWCORE_FRAME_RIVAL;
	rival[0].weight = 20000;
	rival[1].method = UNWCORE_METHOD_INFERRED;
	stack.rival_count = rival_count;
	return stack;
}

static void the_rival_whose_calls_were_seen_wins(void)
{
	start();
	CHECK_STR(through(1, with_rival("abf", "acf", 3)), "abf");
	through(2, stack_of("acf", 0));
	CHECK_STR(through(1, with_rival("abf", "acf", 3)), "acf");
	CHECK_EQ(popped.frames[0].flags, 0);
	CHECK_EQ(popped.frames[1].method, UNWCORE_METHOD_INFERRED);
	/* One that does not join the chain is no rival. */
	CHECK_STR(through(1, with_rival("abf", "acf", 2)), "abf");
}

static void a_lone_leaf_recalls_its_callers(void)
{
	start();
	CHECK_STR(through(1, with_rival("abf", "abcf", 1)), "abf");
	through(1, stack_of("abcf", 0));
	CHECK_STR(through(1, with_rival("abf", "abcf", 1)), "abcf");
	CHECK_EQ(popped.frames[1].method, UNWCORE_METHOD_INFERRED);
	CHECK_STR(through(2, with_rival("abf", "abcf", 1)), "abf");
}

/* Every call and return is sampled here, so whatever is stitched must be true. */
static void a_random_walk_is_never_stitched_wrongly(void)
{
	char path[MAX_DEPTH + 1] = "a";
	size_t depth = 1;
	size_t stitched = 0;
	uint64_t seed = 1;

	start();
	for (int i = 0; i < 50000; i++) {
		size_t cut = depth > 4 ? depth - 4 : 0;
		const char *found = through(1, stack_of(path, cut));

		found += strspn(found, ".");
		if (!CHECK(strlen(found) <= depth) ||
		    !CHECK_STR(found, path + depth - strlen(found)))
			return;
		stitched += strlen(found) > depth - cut;
		if (depth == MAX_DEPTH || (depth > 1 && check_random(&seed) % 2))
			path[--depth] = 0;
		else
			path[depth++] = (char)('a' + check_random(&seed) % 26);
	}
	CHECK(stitched > 100);
}

/* With the default window, chains are learnt in groups, and a flush must not miss the last few. */
static void a_flush_uses_every_chain_so_far(void)
{
	for (size_t between = 0; between < 40; between++) {
		start_with(0);
		CHECK_EQ(push(1, stack_of("abcde", 3)), 0);
		for (size_t i = 0; i < between; i++)
			CHECK_EQ(push(2, stack_of("xyz", 0)), 0);
		CHECK_EQ(push(1, stack_of("abcd", 0)), 0);
		REQUIRE(pop(true));
		CHECK_STR(popped_path(), "abcde");
	}
}

/*
 * Each thread has a path of its own, and most are seen once. Every fiftieth sample is of one that
 * is seen twice, 500 samples apart: cut and then whole, or the reverse.
 */
static struct stack sample_among_threads(uint64_t number, uint64_t *thread, char *path)
{
	const size_t depth = 12;
	bool is_paired = number % 50 == 0;
	bool is_second = number % 1000 >= 500;
	uint64_t seed = *thread = 1 + number - (is_paired && is_second ? 500 : 0);

	for (size_t i = 0; i < depth; i++)
		path[i] = (char)('a' + check_random(&seed) % 26);
	path[depth] = 0;
	return stack_of(path, is_paired && is_second == (number % 100 == 0) ? depth - 4 : 0);
}

/* The threads have many times as many frames as the table holds. */
static void the_default_window_stitches_across_sweeps(void)
{
	const uint64_t samples = 60000;
	char path[MAX_DEPTH + 1];
	uint64_t thread, done = 0;

	start_with(0);
	for (uint64_t number = 0; number < samples; number++) {
		struct stack stack = sample_among_threads(number, &thread, path);

		REQUIRE(push(thread, stack) == 0);
		while (pop(number + 1 == samples)) {
			sample_among_threads(done++, &thread, path);
			if (!CHECK_STR(popped_path(), path))
				return;
		}
	}
	CHECK_EQ(done, samples);
}

static void bad_arguments_are_refused(void)
{
	struct unwcore_history_options options = { .size = sizeof(options),
						   .lookahead = UINT32_MAX };
	struct unwcore_chain chain = { .size = sizeof(chain), .frame_count = 1 };
	unwcore_history *other;

	start();
	CHECK_EQ(unwcore_history_new(&options, &other), UNWCORE_E_LIMIT);
	CHECK_EQ(unwcore_history_push(history, &chain), UNWCORE_E_INVALID);
	CHECK(!pop(true));
}

int main(void)
{
	RUN(a_cut_chain_gets_the_callers_seen_before);
	RUN(stitching_goes_on_beyond_the_kernels_frames);
	RUN(stitching_fills_a_gap_in_the_kernels_frames);
	RUN(the_kernels_frames_overrule_stitching);
	RUN(a_starter_gets_the_root_of_its_thread);
	RUN(samples_before_and_after_main_leave_the_starter_its_root);
	RUN(a_method_of_a_later_release_is_no_guess);
	RUN(a_pop_that_is_refused_loses_no_chain);
	RUN(a_cut_chain_waits_for_the_callers_seen_after);
	RUN(a_whole_chain_is_ready_at_once);
	RUN(a_changed_caller_blocks_for_a_while);
	RUN(below_a_change_only_callers_seen_twice_count);
	RUN(recursion_is_told_apart_by_depth);
	RUN(nothing_is_learnt_from_a_guess);
	RUN(nothing_is_learnt_across_a_gap);
	RUN(a_caller_with_few_paths_is_not_given_another);
	RUN(samples_along_the_path_vouch_for_its_caller);
	RUN(callers_that_took_turns_stay_in_doubt);
	RUN(a_root_in_use_outlives_many_threads);
	RUN(a_cycle_of_callers_ends);
	RUN(the_rival_whose_calls_were_seen_wins);
	RUN(a_lone_leaf_recalls_its_callers);
	RUN(a_random_walk_is_never_stitched_wrongly);
	RUN(a_flush_uses_every_chain_so_far);
	RUN(the_default_window_stitches_across_sweeps);
	RUN(bad_arguments_are_refused);
	unwcore_history_free(history);
	return check_done();
}
