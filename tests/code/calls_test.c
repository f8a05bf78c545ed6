/* SPDX-License-Identifier: MIT */
/* The call check, the callers and the roots of hand-made code; and any bytes as code. */
#include "base/array.h"
#include "code/effects.h"
#include "tests/support/image.h"

static struct image sample;
static struct uwc_code *code;

static struct uwc_pc at(uint64_t vaddr, bool is_return)
{
	struct uwc_pc place = uwc_pc_at(&sample.base, vaddr);

	place.is_return = is_return;
	return place;
}

static void open_sample(void)
{
	static const struct piece pieces[] = {
		/* push rbx; call leaf, jumper, other, pointer_jumper and rax; pop rbx; ret */
		{ 0x100, 25,
		  "\x53\xe8\xfa\x00\x00\x00\xe8\xf5\x01\x00\x00\xe8\xf0\x02\x00\x00"
		  "\xe8\xeb\x03\x00\x00\xff\xd0\x5b\xc3" },
		/* leaf: push rbx; xor eax, eax; pop rbx; ret */
		{ 0x200, 5, "\x53\x31\xc0\x5b\xc3" },
		/* jumper: test edi, edi; jz leaf; ret */
		{ 0x300, 9, "\x85\xff\x0f\x84\xf8\xfe\xff\xff\xc3" },
		/* other: lea rax, [stuck]; ret */
		{ 0x400, 8, "\x48\x8d\x05\xf9\x01\x00\x00\xc3" },
		/* pointer_jumper: jmp rdi */
		{ 0x500, 2, "\xff\xe7" },
		/* stuck: push rbx; call leaf; jmp back to the call */
		{ 0x600, 8, "\x53\xe8\xfa\xfb\xff\xff\xeb\xf9" },
		/* musl: pop rdi; call r9; mov edi, eax; xor eax, eax; mov al, 60; syscall */
		{ 0x700, 12, "\x5f\x41\xff\xd1\x89\xc7\x31\xc0\xb0\x3c\x0f\x05" },
		/* As in V8: call rbx; leave; pop rcx; lea rsp, [r15 + 8]; push rcx; ret */
		{ 0x740, 10, "\xff\xd3\xc9\x59\x49\x8d\x67\x08\x51\xc3" },
		/* Go's goexit: nop; call stuck; nop */
		{ 0x780, 7, "\x90\xe8\x7a\xfe\xff\xff\x90" },
		/* jmp back; push rbx; pushf. Its last three bytes are also a call through rbx. */
		{ 0x7c0, 7, "\xe9\x77\xff\xff\xff\x53\x9c" },
	};

	open_pieces(&sample, pieces, UWC_COUNT(pieces));
	code = uwc_code_new(NULL, 1 << 20);
	REQUIRE(code);
}

static enum uwc_verdict verdict(uint64_t return_address, uint64_t pc)
{
	struct uwc_pc caller = at(return_address, true);
	struct uwc_pc callee = at(pc, false);

	return uwc_code_check_call(code, &caller, &callee);
}

static void calls_are_checked_without_function_bounds(void)
{
	CHECK_EQ(verdict(0x106, 0x203), UWC_CALL_REACHES);
	CHECK_EQ(verdict(0x10b, 0x203), UWC_CALL_REACHES);
	CHECK_EQ(verdict(0x110, 0x203), UWC_CALL_ELSEWHERE);
	CHECK_EQ(verdict(0x115, 0x203), UWC_CALL_POSSIBLE);
	CHECK_EQ(verdict(0x117, 0x203), UWC_CALL_POSSIBLE);
	CHECK_EQ(verdict(0x118, 0x203), UWC_CALL_NONE);
	CHECK_EQ(verdict(0x106, 0x302), UWC_CALL_ELSEWHERE);
}

static void a_direct_check_looks_into_no_function(void)
{
	static const struct {
		uint64_t return_address;
		enum uwc_verdict verdict;
	} calls[] = { { 0x106, UWC_CALL_REACHES },
		      { 0x10b, UWC_CALL_ELSEWHERE },
		      { 0x117, UWC_CALL_POSSIBLE },
		      { 0x118, UWC_CALL_NONE } };
	struct uwc_pc leaf = at(0x200, false);

	for (size_t i = 0; i < UWC_COUNT(calls); i++) {
		struct uwc_pc caller = at(calls[i].return_address, true);

		CHECK_EQ(uwc_code_check_direct_call(code, &caller, &leaf), calls[i].verdict);
	}
}

static void the_calls_of_a_function_are_listed(void)
{
	static const struct uwc_call expected[] = { { 0x106, 0x200, 0 },
						    { 0x10b, 0x300, 0 },
						    { 0x110, 0x400, 0 },
						    { 0x115, 0x500, 0 },
						    { 0x117, 0, 0 } };
	struct uwc_pc place = at(0x10b, true);
	struct uwc_pc stuck = at(0x606, true);
	const struct uwc_call *calls;

	REQUIRE(uwc_code_calls_in(code, &stuck, &calls) == 1);
	CHECK_EQ(calls[0].return_vaddr, 0x606);
	CHECK_EQ(calls[0].target, 0x200);
	REQUIRE(uwc_code_calls_near(code, &place, &calls) == UWC_COUNT(expected));
	CHECK(memcmp(calls, expected, sizeof(expected)) == 0);
}

static void bytes_that_look_like_a_call_are_told_from_one(void)
{
	struct uwc_pc real = at(0x117, true);
	struct uwc_pc apparent = at(0x7c7, true);

	CHECK(uwc_code_ends_call(code, &real));
	CHECK_EQ(uwc_code_follows_call(code, &apparent), UWC_CALL_POSSIBLE);
	CHECK(!uwc_code_ends_call(code, &apparent));
}

static void instructions_start_where_decoding_comes_to(void)
{
	struct uwc_pc place = at(0x200, false);

	for (place.vaddr = 0x200; place.vaddr < 0x205; place.vaddr++)
		CHECK_EQ(uwc_code_starts_insn(code, &place), place.vaddr != 0x202);
}

static void callers_include_those_of_tail_callers(void)
{
	struct uwc_pc leaf = at(0x203, false);
	uint64_t sites[8];

	REQUIRE(uwc_code_callers(code, &leaf, UWC_INDEX_WHOLE_IF_SMALL, &leaf, sites,
				 UWC_COUNT(sites)) == 3);
	CHECK_EQ(sites[0], 0x101);
	CHECK_EQ(sites[1], 0x601);
	CHECK_EQ(sites[2], 0x106);
}

static void a_function_that_never_returns_is_read_from_its_start(void)
{
	struct uwc_pc place = at(0x606, true);
	struct uwc_candidate_rule reading;

	REQUIRE(uwc_code_best_rule(code, &place, &reading));
	CHECK_EQ(reading.trust, UWC_TRUST_SURE);
	CHECK_EQ(reading.function, 0x600);
	CHECK_EQ(reading.rule.cfa.offset, 16);
}

static void a_callee_that_drops_arguments_is_read_by_its_record(void)
{
	struct uwc_pc place = at(0x742, true);
	struct uwc_candidate_rule reading;

	REQUIRE(uwc_code_best_rule(code, &place, &reading));
	CHECK_EQ(reading.rule.cfa.base, place.arch->fp);
	CHECK_EQ(reading.rule.cfa.offset, 16);
}

static bool is_root(uint64_t vaddr, bool is_return)
{
	struct uwc_pc place = at(vaddr, is_return);
	struct uwc_rule rule;

	return uwc_code_signal_or_root_rule(code, &place, &rule) && rule.ra.where == UWC_UNDEFINED;
}

static void threads_and_goroutines_have_roots(void)
{
	CHECK(is_root(0x704, true));
	CHECK(is_root(0x700, false));
	CHECK(is_root(0x781, true));
	CHECK_EQ(verdict(0x781, 0x203), UWC_CALL_POSSIBLE);
	CHECK(!is_root(0x117, true));
	CHECK(!is_root(0x606, true));
	CHECK(!is_root(0x200, true));
}

/* Everything that is asked of a place, folded into one number. */
static uint64_t answers(struct uwc_code *asked, const struct image *image, uint64_t random)
{
	const struct uwc_arch *arch = image->base.arch;
	uint64_t pointer = (CODE_VADDR + random % CODE_BYTES) & ~(uint64_t)(arch->code_align - 1);
	struct uwc_pc place = uwc_pc_at(&image->base, pointer | (random >> 20 & arch->mode_mask));
	struct uwc_pc callee =
		uwc_pc_at(&image->base, CODE_VADDR + (random >> 32) % CODE_BYTES / 4 * 4);
	struct uwc_candidate_rule reading;
	uint64_t sites[4];
	uint64_t sum = 0;

	place.is_return = random >> 21 & 1;
	place.state_known = place.is_return || place.state || !arch->mode_mask;
	for (unsigned choice = 0; uwc_code_candidate_rule(asked, &place, choice, &reading);
	     choice++)
		sum = uwc_mix(sum) + uwc_hash(&reading.rule, uwc_rule_size(&reading.rule)) +
		      reading.trust;
	if (uwc_code_best_rule(asked, &place, &reading))
		sum = uwc_mix(sum) + uwc_hash(&reading.rule, uwc_rule_size(&reading.rule));
	sum = uwc_mix(sum) + uwc_code_callers(asked, &place, UWC_INDEX_WHOLE_IF_SMALL, &place,
					      sites, UWC_COUNT(sites));
	place.is_return = place.state_known = true;
	return uwc_mix(sum) + uwc_code_check_call(asked, &place, &callee);
}

/* Random bytes, mixed with the instructions that frames are made of. */
static void fill_randomly(struct image *image, uint32_t arch_id, uint64_t *seed)
{
	static const uint32_t common[][8] = {
		[UNWCORE_ARCH_X86_64] = { 0xe5894855, 0x53415441, 0x18ec8348, 0x18c48348,
					  0xc35d5b90, 0x90e0ffc9, 0xf0740575, 0xc4294890 },
		[UNWCORE_ARCH_ARM] = { 0xe92d4010, 0xe8bd8010, 0xeb000005, 0x1afffff0, 0xb082b590,
				       0xbd90b002, 0xf806f000, 0xf000e8df },
		[UNWCORE_ARCH_AARCH64] = { 0xa9bf7bfd, 0xa8c17bfd, 0xd65f03c0, 0x94000009,
					   0x54fffe01, 0x910003fd, 0x910003bf, 0xd61f0200 },
		[UNWCORE_ARCH_RISCV64] = { 0xe4061141, 0x014160a2, 0x00018082, 0x024000ef,
					   0x010002ef, 0x82820800, 0xc22022f3, 0x40510133 },
	};

	for (size_t offset = CODE_VADDR; offset < sizeof(image->bytes); offset += 4) {
		uint64_t random = check_random(seed);

		put(image->bytes + offset,
		    random % 3 ? common[arch_id][random >> 8 & 7] : random >> 32, 4);
		if (arch_id == UNWCORE_ARCH_X86_64 && random % 11 == 0)
			put(image->bytes + offset - 4, 0xe8 | (random >> 48 & 0x1ff) << 8, 5);
	}
	open_image(image, arch_id);
}

/* That is what makes the output the same for any number of threads. */
static void answers_do_not_depend_on_earlier_questions(void)
{
	static struct image image;
	static const uint32_t arches[] = { UNWCORE_ARCH_X86_64, UNWCORE_ARCH_ARM,
					   UNWCORE_ARCH_AARCH64, UNWCORE_ARCH_RISCV64 };
	uint64_t seed = 1;

	for (uint32_t round = 0; round < 80; round++) {
		struct uwc_code *roomy = uwc_code_new(NULL, 1 << 22);
		struct uwc_code *cramped = uwc_code_new(NULL, 0);

		REQUIRE(roomy && cramped);
		fill_randomly(&image, arches[round % UWC_COUNT(arches)], &seed);
		for (unsigned question = 0; question < 40; question++) {
			uint64_t random = check_random(&seed);

			CHECK_EQ(answers(roomy, &image, random), answers(cramped, &image, random));
		}
		uwc_code_free(roomy);
		uwc_code_free(cramped);
		unwcore_store_free(image.store);
	}
}

/* The leaf takes sp from fp and returns to lr. The dump is full of another return address. */
static void a_leaf_returns_to_lr_whatever_fp_holds(void)
{
	enum {
		TEXT = 0x400000,
		SP = 0x7f000000
	};
	static struct image image;
	uint8_t stack[256];
	uint64_t regs[UNWCORE_AARCH64_PC + 1] = { [UNWCORE_AARCH64_LR] = TEXT + 0x104,
						  [UNWCORE_AARCH64_SP] = SP,
						  [UNWCORE_AARCH64_PC] = TEXT + 0x200 };
	struct unwcore_sample raw = { .size = sizeof(raw),
				      .arch = UNWCORE_ARCH_AARCH64,
				      .regs = regs,
				      .reg_mask = UWC_BIT(UWC_COUNT(regs)) - 1,
				      .stack = stack,
				      .stack_size = sizeof(stack) };
	struct unwcore_result result = { .size = sizeof(result) };
	struct unwcore_frame frames[2];
	unwcore_worker *worker;
	unwcore_space *space;

	put(image.bytes + 0x100, 0x94000040, 4); /* bl leaf */
	put(image.bytes + 0x104, 0x9400003f, 4); /* bl leaf */
	put(image.bytes + 0x200, 0x910003bf, 4); /* leaf: mov sp, x29 */
	put(image.bytes + 0x204, 0xd65f03c0, 4); /* ret */
	for (size_t offset = 0; offset < sizeof(stack); offset += 8)
		put(stack + offset, TEXT + 0x108, 8);
	open_image(&image, UNWCORE_ARCH_AARCH64);

	struct unwcore_mapping mapping = { TEXT, TEXT + sizeof(image.bytes), 0, image.base.module };

	REQUIRE(unwcore_space_new(&mapping, 1, sizeof(mapping), &space) == 0);
	REQUIRE(unwcore_worker_new(image.store, NULL, &worker) == 0);
	for (unsigned bit = 4; bit < 64; bit++) {
		regs[UNWCORE_AARCH64_FP] = SP + UWC_BIT(bit);
		REQUIRE(unwcore_unwind(worker, space, &raw, frames, UWC_COUNT(frames),
				       sizeof(frames[0]), &result) == 0);
		if (CHECK_EQ(result.frame_count, 2))
			CHECK_EQ(frames[1].ip, TEXT + 0x104);
	}
	unwcore_worker_free(worker);
	unwcore_space_unref(space);
	unwcore_store_free(image.store);
}

int main(void)
{
	open_sample();
	RUN_WITH_ZYDIS(calls_are_checked_without_function_bounds);
	RUN(a_direct_check_looks_into_no_function);
	RUN_WITH_ZYDIS(the_calls_of_a_function_are_listed);
	RUN_WITH_ZYDIS(bytes_that_look_like_a_call_are_told_from_one);
	RUN_WITH_ZYDIS(instructions_start_where_decoding_comes_to);
	RUN_WITH_ZYDIS(callers_include_those_of_tail_callers);
	RUN_WITH_ZYDIS(a_function_that_never_returns_is_read_from_its_start);
	RUN_WITH_ZYDIS(a_callee_that_drops_arguments_is_read_by_its_record);
	RUN_WITH_ZYDIS(threads_and_goroutines_have_roots);
	RUN_WITH_ZYDIS(answers_do_not_depend_on_earlier_questions);
	RUN(a_leaf_returns_to_lr_whatever_fp_holds);
	uwc_code_free(code);
	unwcore_store_free(sample.store);
	return check_done();
}
