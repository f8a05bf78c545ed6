/* SPDX-License-Identifier: MIT */
/* The x86_64 table: registers, the effects of instructions, calls read backwards, signal frames. */
#include "arch/x86_64/target.h"
#include "base/array.h"
#include "base/bytes.h"
#include "tests/support/check.h"
#ifdef HAVE_ZYDIS
#include "arch/x86/fast_decode.h"
#endif

#define VADDR 0x1000
#define CODE(text) ((struct uwc_bytes){ (const uint8_t *)(text), sizeof(text) - 1, VADDR })

static const struct uwc_arch *const arch = &uwc_arch_x86_64;

#ifdef HAVE_ZYDIS
/* Runs the operations on registers that hold 0x100 times their number. Memory holds its address. */
static uint64_t value_after(struct uwc_bytes code, uint8_t reg)
{
	uint64_t regs[UWC_INSN_REGS];
	struct uwc_insn insn;

	REQUIRE(arch->decode(code, 0, &insn));
	CHECK_EQ(insn.length, code.size);
	for (unsigned i = 0; i < UWC_INSN_REGS; i++)
		regs[i] = 0x100 * i;
	for (const struct uwc_op *op = insn.ops; op < insn.ops + insn.op_count; op++) {
		uint64_t base = op->base == UWC_NO_REG ? 0 : regs[op->base];

		if (op->kind == UWC_OP_SET || op->kind == UWC_OP_LOAD)
			regs[op->reg] = base + op->imm +
					(op->index == UWC_NO_REG ? 0 : regs[op->index] * op->scale);
		else if (op->kind == UWC_OP_AND)
			regs[op->reg] = base & op->imm;
	}
	return reg < UWC_MAX_REGS && (insn.clobbers & UWC_BIT(reg)) ? UINT64_MAX : regs[reg];
}

static void every_change_of_sp_is_seen(void)
{
	CHECK_EQ(value_after(CODE("\x55"), X86_RSP), 0x6f8);		 /* push rbp */
	CHECK_EQ(value_after(CODE("\x66\x50"), X86_RSP), 0x6fe);	 /* push ax */
	CHECK_EQ(value_after(CODE("\x6a\x01"), X86_RSP), 0x6f8);	 /* push 1 */
	CHECK_EQ(value_after(CODE("\xff\x30"), X86_RSP), 0x6f8);	 /* push [rax] */
	CHECK_EQ(value_after(CODE("\x9c"), X86_RSP), 0x6f8);		 /* pushfq */
	CHECK_EQ(value_after(CODE("\x9d"), X86_RSP), 0x708);		 /* popfq */
	CHECK_EQ(value_after(CODE("\x41\x5f"), X86_RSP), 0x708);	 /* pop r15 */
	CHECK_EQ(value_after(CODE("\x8f\x00"), X86_RSP), 0x708);	 /* pop [rax] */
	CHECK_EQ(value_after(CODE("\x5c"), X86_RSP), 0x700);		 /* pop rsp */
	CHECK_EQ(value_after(CODE("\x48\x83\xec\x80"), X86_RSP), 0x780); /* sub rsp, -128 */
	CHECK_EQ(value_after(CODE("\x48\x29\xd4"), X86_RSP), 0x600);	 /* sub rsp, rdx */
	CHECK_EQ(value_after(CODE("\x48\x8d\x65\xf0"), X86_RSP), 0x5f0); /* lea rsp, [rbp-16] */
	CHECK_EQ(value_after(CODE("\x48\x81\xe4\x00\xfc\xff\xff"), X86_RSP),
		 0x400);						      /* and rsp, -1024 */
	CHECK_EQ(value_after(CODE("\x48\x87\xdc"), X86_RSP), 0x300);	      /* xchg rsp, rbx */
	CHECK_EQ(value_after(CODE("\xc9"), X86_RSP), 0x608);		      /* leave */
	CHECK_EQ(value_after(CODE("\xc8\x20\x00\x00"), X86_RSP), 0x6d8);      /* enter 32, 0 */
	CHECK_EQ(value_after(CODE("\xc2\x10\x00"), X86_RSP), 0x718);	      /* ret 16 */
	CHECK_EQ(value_after(CODE("\x48\x0f\x44\xe0"), X86_RSP), UINT64_MAX); /* cmovz rsp, rax */
}

static void hidden_writes_are_clobbers(void)
{
	CHECK_EQ(value_after(CODE("\x0f\xa2"), X86_RBX), UINT64_MAX);	  /* cpuid */
	CHECK_EQ(value_after(CODE("\xf3\xa4"), X86_RDI), UINT64_MAX);	  /* rep movsb */
	CHECK_EQ(value_after(CODE("\x0f\x05"), X86_R11), UINT64_MAX);	  /* syscall */
	CHECK_EQ(value_after(CODE("\xb7\x01"), X86_RBX), UINT64_MAX);	  /* mov bh, 1 */
	CHECK_EQ(value_after(CODE("\x40\x88\xc5"), X86_RBP), UINT64_MAX); /* mov bpl, al */
}

static bool same_insn(const struct uwc_insn *left, const struct uwc_insn *right)
{
	for (unsigned i = 0; i < left->op_count && i < right->op_count; i++) {
		const struct uwc_op *one = &left->ops[i];
		const struct uwc_op *other = &right->ops[i];

		if (one->kind != other->kind || one->flags != other->flags ||
		    one->reg != other->reg || one->base != other->base ||
		    one->index != other->index || one->scale != other->scale ||
		    one->imm != other->imm ||
		    (one->kind != UWC_OP_SET && one->width != other->width))
			return false;
	}
	return left->length == right->length && left->flow == right->flow &&
	       left->flags == right->flags && left->op_count == right->op_count &&
	       left->condition == right->condition && left->target == right->target &&
	       left->clobbers == right->clobbers;
}

static void short_cut_agrees_with_zydis(void)
{
	uint64_t seed = 1;
	unsigned differences = 0;

	for (unsigned round = 0; round < 300000 && differences < 10; round++) {
		uint64_t words[2] = { check_random(&seed), check_random(&seed) };
		uint8_t *bytes = (uint8_t *)words;
		struct uwc_bytes code = { bytes, UWC_MAX_INSN_BYTES, VADDR };
		struct uwc_insn quick;
		struct uwc_insn full;
		bool valid;

		if (round % 2)
			bytes[0] = 0x40 | (bytes[0] & 15);
		if (round % 7 == 0)
			code.size = check_random(&seed) % UWC_MAX_INSN_BYTES;
		if (round % 5 == 0)
			bytes[round % 2] = 0x0f;
		valid = arch->decode(code, 0, &quick);
		if (valid != uwc_x86_decode_fully(8, code, &full) ||
		    (valid && !same_insn(&quick, &full))) {
			printf("# %02x %02x %02x %02x differs\n", bytes[0], bytes[1], bytes[2],
			       bytes[3]);
			differences++;
		}
	}
	CHECK_EQ(differences, 0);
}

static void partial_decoder_agrees_with_zydis(void)
{
	static const char *const starts[] = { "",
					      "\x41",
					      "\x48",
					      "\xff",
					      "\x43\xff",
					      "\xf2\xff",
					      "\x3e\xff",
					      "\xd5\x32\xff",
					      "\x48\x83\xc4",
					      "\x48\x81\xec",
					      "\x4d\x89",
					      "\x0f\x1f",
					      "\x66\x2e\x0f\x1f",
					      "\xf3\x0f\x1e",
					      "\xf2",
					      "\xd5" };
	uint64_t seed = 1;
	unsigned known = 0, differences = 0;

	for (unsigned round = 0; round < 100000 && differences < 10; round++) {
		uint64_t words[2] = { check_random(&seed), check_random(&seed) };
		const char *start = starts[round % UWC_COUNT(starts)];
		struct uwc_bytes code = { memcpy(words, start, strlen(start)),
					  round % 7 ? UWC_MAX_INSN_BYTES : words[1] % 8, VADDR };
		struct uwc_insn partial, full;

		if (!uwc_x86_decode_partly(8, code, &partial))
			continue;
		known++;
		if (!uwc_x86_decode_fully(8, code, &full) || !same_insn(&partial, &full)) {
			printf("# %016" PRIx64 " differs\n", __builtin_bswap64(words[0]));
			differences++;
		}
	}
	CHECK(known > 30000);
	CHECK_EQ(differences, 0);
}
#endif

static unsigned call_length(struct uwc_bytes code, unsigned choice)
{
	struct uwc_insn insn;

	return arch->decode_call_before(code, 0, choice, &insn) ? insn.length : 0;
}

static void calls_are_read_backwards(void)
{
	CHECK_EQ(call_length(CODE("\x90\xe8\x01\x02\x03\x04"), 0), 5);
	CHECK_EQ(call_length(CODE("\x90\xff\xd0"), 0), 2);
	CHECK_EQ(call_length(CODE("\x41\xff\x54\x24\x08"), 0), 5);
	CHECK_EQ(call_length(CODE("\xff\x15\x01\x02\x03\x04"), 0), 6);
	CHECK_EQ(call_length(CODE("\xff\x14\xc5\x01\x02\x03\x04"), 0), 7);
	CHECK_EQ(call_length(CODE("\xe8\x01\x02\xff\xd0"), 1), 2);
	CHECK_EQ(call_length(CODE("\x90\xff\xe0"), 0), 0); /* jmp rax */
	CHECK_EQ(call_length(CODE("\xe8\x01\x02\x03\x04\x90"), 0), 0);
	CHECK_EQ(call_length(CODE(""), 0), 0);
}

/* Random bytes, most of them those that calls and branches are made of. */
static struct uwc_bytes branchy_code(uint64_t *seed, uint8_t *bytes, size_t most)
{
	static const uint8_t likely[] = {
		0xe8, 0xe9, 0xff, 0x15, 0x25, 0x0f, 0x84, 0x8d, 0x05, 0x14
	};
	struct uwc_bytes code = { bytes, check_random(seed) % (most + 1), VADDR };
	uint64_t choices = sizeof(likely) << check_random(seed) % 5;

	for (size_t i = 0; i < code.size; i++) {
		uint64_t choice = check_random(seed) % choices;

		bytes[i] = choice < sizeof(likely) ? likely[choice] : (uint8_t)check_random(seed);
	}
	return code;
}

static void marks_are_where_calls_end(void)
{
	uint8_t bytes[80], marks[sizeof(bytes) + 1];
	uint64_t seed = 2;

	for (unsigned round = 0; round < 2000; round++) {
		struct uwc_bytes code = branchy_code(&seed, bytes, sizeof(bytes));

		arch->scanner->mark_call_ends(code, marks);
		for (size_t size = 0; size <= code.size; size++)
			REQUIRE(marks[size] ==
				(call_length((struct uwc_bytes){ bytes, size, VADDR }, 0) > 0));
	}
}

static void the_scanner_misses_no_system_call(void)
{
	static const uint8_t prefixes[] = { 0x90, 0x66, 0x48, 0xf3 };

	for (size_t i = 0; i < sizeof(prefixes); i++) {
		for (unsigned opcode = 0; opcode <= UINT16_MAX; opcode++) {
			const uint8_t bytes[] = { prefixes[i], opcode >> 8, opcode & 0xff };
			struct uwc_bytes code = { bytes + !i, sizeof(bytes) - !i, VADDR };
			struct uwc_insn insn;

			if (arch->decode(code, 0, &insn) && insn.flow == UWC_FLOW_SYSCALL)
				REQUIRE(arch->scanner->may_have_syscall(code));
		}
	}
	CHECK(!arch->scanner->may_have_syscall(
		(struct uwc_bytes){ (const uint8_t *)"\x48\x89\xe5\x0f\x0b", 5, VADDR }));
}

/* The reference that the decoder reads at `at`, if its displacement follows the opcode. */
static bool decodes_as_reference(struct uwc_bytes code, size_t at, struct uwc_reference *reference)
{
	struct uwc_bytes rest = { code.data + at, code.size - at, at };
	struct uwc_insn insn;

	if (!arch->decode(rest, 0, &insn) || insn.length < 5 ||
	    !memchr("\xe8\xe9\x0f\xff\x8d", rest.data[0], 5))
		return false;

	bool is_branch = insn.flow == UWC_FLOW_CALL || insn.flow == UWC_FLOW_JUMP;
	bool is_direct = is_branch && !(insn.flags & UWC_INSN_INDIRECT);

	if (!is_direct && !((is_branch || rest.data[0] == 0x8d) && insn.op_count &&
			    insn.ops[0].flags & UWC_OP_VADDR))
		return false;
	*reference = (struct uwc_reference){
		.target = (int32_t)(is_direct ? insn.target : at + 6 + uwc_le32(rest.data + 2)),
		.offset = (uint16_t)at,
		.kind = insn.flow == UWC_FLOW_CALL ? UWC_REFERENCE_CALL
			: is_branch		   ? UWC_REFERENCE_JUMP
						   : UWC_REFERENCE_ADDRESS
	};
	return true;
}

static void references_are_found_in_bulk_as_by_the_decoder(void)
{
	uint8_t bytes[160];
	struct uwc_reference found[sizeof(bytes)], expected;
	uint64_t seed = 3;

	for (unsigned round = 0; round < 5000; round++) {
		struct uwc_bytes code = branchy_code(&seed, bytes, sizeof(bytes));
		size_t count = arch->scanner->find_references(code, found);
		size_t next = 0;

		for (size_t at = 0; at < code.size; at++)
			if (decodes_as_reference(code, at, &expected))
				REQUIRE(next < count &&
					!memcmp(&found[next++], &expected, sizeof(expected)));
		REQUIRE(next == count);
	}
}

static void fillers_are_unknown_only_in_kernel_mode(void)
{
	uint64_t values[20] = { 0, UINT64_MAX, 0, 0, 0, 0, 0x60, 0x70, 0x80 };
	struct uwc_perf_regs sampled = {
		.machine = "", .word_size = 8, .mask = 0xff0fff, .values = values
	};
	uint64_t regs[UWC_SAMPLE_REGS];

	values[19] = 0x15;
	CHECK(arch->owns_perf_regs(&sampled));
	CHECK_EQ(uwc_arch_translate_perf_regs(arch, &sampled, regs), 0x1ffff);
	CHECK_EQ(regs[X86_RSP], 0x70);
	CHECK_EQ(regs[X86_RIP], 0x80);
	CHECK_EQ(regs[X86_R15], 0x15);
	sampled.in_kernel = true;
	CHECK_EQ(uwc_arch_translate_perf_regs(arch, &sampled, regs), 0x1ffff & ~UWC_BIT(X86_RBX));
}

static void foreign_registers_are_refused(void)
{
	CHECK(!arch->owns_perf_regs(
		&(struct uwc_perf_regs){ .machine = "", .word_size = 8, .mask = 0x1ffffffff }));
	CHECK(!arch->owns_perf_regs(
		&(struct uwc_perf_regs){ .machine = "aarch64", .word_size = 8, .mask = 0xff0fff }));
	CHECK(!arch->owns_perf_regs(
		&(struct uwc_perf_regs){ .machine = "x86_64", .word_size = 4, .mask = 0xff0fff }));
}

static void trampoline_is_known_at_each_instruction(void)
{
	struct uwc_bytes code = CODE("\x90\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05\x90\x90");
	struct uwc_rule rule;

	for (unsigned at = 0; at < code.size; at++)
		CHECK_EQ(arch->signal_rule(code, VADDR + at, &rule),
			 at == 1 || at == 8 || at == 10);
	CHECK_EQ(rule.flags, UWC_RULE_SIGNAL);
	CHECK_EQ(rule.ra.offset, 168);
}

int main(void)
{
#ifdef HAVE_ZYDIS
	RUN(every_change_of_sp_is_seen);
	RUN(hidden_writes_are_clobbers);
	RUN(short_cut_agrees_with_zydis);
	RUN(partial_decoder_agrees_with_zydis);
#else
	SKIP(decoder, "built without zydis");
#endif
	RUN(calls_are_read_backwards);
	RUN(marks_are_where_calls_end);
	RUN_WITH_ZYDIS(the_scanner_misses_no_system_call);
	RUN_WITH_ZYDIS(references_are_found_in_bulk_as_by_the_decoder);
	RUN(fillers_are_unknown_only_in_kernel_mode);
	RUN(foreign_registers_are_refused);
	RUN(trampoline_is_known_at_each_instruction);
	return check_done();
}
