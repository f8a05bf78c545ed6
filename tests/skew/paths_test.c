/* SPDX-License-Identifier: MIT */
/* The stops of paths through hand-made code, against probabilities that are worked out by hand. */
#include "base/array.h"
#include "skew/skid_paths.h"
#include "tests/support/image.h"

#define EIGHTH (UWC_CERTAIN / 8)

static const struct piece pieces[] = {
	/* nop; nop; push rbx; nop; pop rbx; ret */
	{ 0x100, 6, "\x90\x90\x53\x90\x5b\xc3" },
	/* jz 0x203; ret; sub rsp, 16; jmp to itself */
	{ 0x200, 9, "\x74\x01\xc3\x48\x83\xec\x10\xeb\xfe" },
	/* call 0x102; jmp rax */
	{ 0x300, 7, "\xe8\xfd\xfd\xff\xff\xff\xe0" },
	/* mov rbp, rax; leave; jmp to itself */
	{ 0x400, 6, "\x48\x89\xc5\xc9\xeb\xfe" },
};

static struct image image;
static struct uwc_code *code;
static struct uwc_paths paths;

/* Each skid from 1 to 8 has a probability of an eighth. */
static void follow(uint64_t vaddr, uint64_t goal)
{
	struct uwc_skid_distribution skid;

	uwc_skid_clear(&skid);
	uwc_skid_spread(&skid, 1, 8, UWC_CERTAIN);
	uwc_paths_follow(code,
			 &(struct uwc_path_start){ .pc = uwc_pc_at(&image.base, vaddr),
						   .skid = &skid,
						   .bases = UWC_BIT(image.base.arch->fp),
						   .has_goal = goal,
						   .goal = goal },
			 &paths);
}

/* Over the stops that were followed. */
static uint32_t probability_at(int32_t depth)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < paths.endpoint_count; i++)
		if (!paths.endpoints[i].is_lost && paths.endpoints[i].change.depth == depth)
			sum += paths.endpoints[i].probability;
	return sum;
}

static void straight_code_ends_at_each_depth(void)
{
	follow(0x100, 0);
	CHECK_EQ(probability_at(0), 3 * EIGHTH);
	CHECK_EQ(probability_at(8), 2 * EIGHTH);
	CHECK_EQ(paths.return_steps, 6);
	CHECK_EQ(paths.after_return.max, 2);
	CHECK_EQ(uwc_skid_at_least(&paths.after_return, 0), 3 * EIGHTH);
}

static void a_branch_is_taken_as_often_as_not(void)
{
	follow(0x200, 0);
	CHECK_EQ(probability_at(0), EIGHTH);
	CHECK_EQ(probability_at(16), 7 * EIGHTH / 2);
	CHECK_EQ(uwc_skid_at_least(&paths.after_return, 0), 7 * EIGHTH / 2);
}

static void a_call_is_followed_there_and_back(void)
{
	follow(0x300, 0);
	REQUIRE(paths.call_count == 2);
	CHECK_EQ(paths.calls[1].return_vaddr, 0x305);
	CHECK_EQ(paths.calls[1].probability, UWC_CERTAIN);
	CHECK_EQ(probability_at(8), 2 * EIGHTH);
	CHECK_EQ(probability_at(16), 2 * EIGHTH);
	CHECK_EQ(probability_at(0), EIGHTH);
}

static void a_jump_through_a_register_loses_the_path(void)
{
	follow(0x305, 0);
	REQUIRE(paths.endpoint_count == 1);
	CHECK(paths.endpoints[0].is_lost);
	CHECK_EQ(paths.endpoints[0].vaddr, 0x305);
	CHECK_EQ(paths.endpoints[0].probability, EIGHTH);
}

static void with_a_goal_only_that_is_an_endpoint(void)
{
	for (uint64_t steps = 1; steps <= 5; steps++) {
		follow(0x100, 0x100 + steps);
		REQUIRE(paths.endpoint_count == 1);
		CHECK_EQ(paths.endpoints[0].steps, steps);
		CHECK_EQ(paths.endpoints[0].probability, EIGHTH);
		CHECK_EQ(paths.endpoints[0].change.depth, steps == 3 || steps == 4 ? 8 : 0);
	}
}

static void a_changed_frame_pointer_breaks_the_rule(void)
{
	follow(0x400, 0);
	REQUIRE(paths.endpoint_count == 2);
	CHECK(paths.endpoints[0].change.breaks_rule);
	CHECK_EQ(paths.endpoints[0].change.unknown_moves, 0);
	CHECK_EQ(paths.endpoints[1].change.unknown_moves, 1);
	CHECK_EQ(paths.endpoints[1].probability, 7 * EIGHTH);
}

static void paths_through_any_bytes_are_at_most_certain(void)
{
	uint64_t seed = 1;

	unwcore_store_free(image.store);
	uwc_code_forget(code);
	for (size_t i = CODE_VADDR; i < sizeof(image.bytes); i++)
		image.bytes[i] = (uint8_t)check_random(&seed);
	open_image(&image, UNWCORE_ARCH_X86_64);
	for (uint64_t vaddr = CODE_VADDR; vaddr < sizeof(image.bytes); vaddr++) {
		follow(vaddr, 0);

		uint64_t sum = uwc_skid_at_least(&paths.after_return, 0);

		for (size_t i = 0; i < paths.endpoint_count; i++)
			sum += (uint64_t)paths.endpoints[i].probability +
			       paths.endpoints[i].later_probability;
		CHECK(sum <= UWC_CERTAIN);
	}
}

static bool same_paths(const struct uwc_paths *one, const struct uwc_paths *other)
{
	bool same = one->endpoint_count == other->endpoint_count &&
		    one->call_count == other->call_count &&
		    one->return_steps == other->return_steps &&
		    one->return_pops == other->return_pops &&
		    one->after_return.max == other->after_return.max;

	for (size_t i = 0; same && i < one->endpoint_count; i++)
		same = !memcmp(&one->endpoints[i], &other->endpoints[i],
			       offsetof(struct uwc_endpoint, is_lost) + sizeof(bool));
	for (size_t i = 1; same && i < one->call_count; i++)
		same = !memcmp(&one->calls[i], &other->calls[i],
			       offsetof(struct uwc_made_call, probability) + sizeof(uint32_t));
	for (size_t i = 0; same && i <= one->after_return.max; i++)
		same = one->after_return.at[i] == other->after_return.at[i];
	return same;
}

/* Each start recurs, with others between that differ from it in one field. */
static void remembered_paths_are_those_that_would_be_followed(void)
{
	static const uint64_t vaddrs[] = { 0x100, 0x200, 0x300, 0x400 };
	struct uwc_skid_distribution skid;
	struct uwc_paths found;
	uint64_t seed = 1;

	for (unsigned round = 0; round < 500; round++) {
		uint64_t choice = check_random(&seed);
		struct uwc_path_start start = { .pc = uwc_pc_at(&image.base, vaddrs[choice & 3]),
						.skid = &skid,
						.depth = choice & 4 ? -8 : 0,
						.bases = choice & 8 ? UWC_BIT(image.base.arch->fp)
								    : 0 };

		uwc_skid_init(&skid, choice & 16 ? 50 : 10, choice & 32 ? 8 : 12);
		CHECK_EQ(uwc_paths_find(code, &start, &found),
			 uwc_paths_follow(code, &start, &paths));
		CHECK(same_paths(&found, &paths));
	}
}

int main(void)
{
	open_pieces(&image, pieces, UWC_COUNT(pieces));
	code = uwc_code_new(NULL, 1 << 20);
	REQUIRE(code);
	RUN_WITH_ZYDIS(straight_code_ends_at_each_depth);
	RUN_WITH_ZYDIS(a_branch_is_taken_as_often_as_not);
	RUN_WITH_ZYDIS(a_call_is_followed_there_and_back);
	RUN_WITH_ZYDIS(a_jump_through_a_register_loses_the_path);
	RUN_WITH_ZYDIS(with_a_goal_only_that_is_an_endpoint);
	RUN_WITH_ZYDIS(a_changed_frame_pointer_breaks_the_rule);
	RUN_WITH_ZYDIS(remembered_paths_are_those_that_would_be_followed);
	RUN_WITH_ZYDIS(paths_through_any_bytes_are_at_most_certain);
	uwc_code_free(code);
	unwcore_store_free(image.store);
	return check_done();
}
