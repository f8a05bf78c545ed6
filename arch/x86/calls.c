/* SPDX-License-Identifier: MIT */
/* Finding calls and branches among bytes, without knowing where instructions begin. */
#include <string.h>

#include "arch/x86/x86.h"
#include "base/bytes.h"

#define DIRECT_CALL 0xe8
#define DIRECT_CALL_LENGTH 5
#define INDIRECT_CALL 0xff
#define REX2 0xd5
#define LOAD_ADDRESS 0x8d
#define EXCHANGE_RSP 0x94	/* with rax */
#define LONGEST_INDIRECT_CALL 7 /* without prefixes */
#define BLOCK_BYTES 64

typedef uint8_t byte_vector __attribute__((vector_size(16)));

/* The length of "ff /2" with these next two bytes, or 0 if it is another instruction. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
	unsigned mod = modrm >> 6;
	bool has_sib = mod != 3 && (modrm & 7) == 4;
	bool has_no_base = mod == 0 && ((has_sib ? sib : modrm) & 7) == 5;

	if ((modrm >> 3 & 7) != 2)
		return 0;
	return 2 + has_sib + (mod == 1) + (mod == 2 || has_no_base ? 4 : 0);
}

static bool decode_last(unsigned word_size, struct uwc_bytes code, size_t length,
			struct uwc_insn *insn)
{
	size_t skipped = code.size - length;

	return uwc_x86_decode(
		word_size, (struct uwc_bytes){ code.data + skipped, length, code.vaddr + skipped },
		insn);
}

/* Whether any of the eight bytes is 0xff. */
static bool has_indirect_opcode(uint64_t bytes)
{
	return (~bytes - UINT64_C(0x0101010101010101)) & bytes & UINT64_C(0x8080808080808080);
}

/*
 * The length of any REX or REX2 prefix that the first `size` bytes end with. Compilers write one
 * before a call only where it selects a base or an index.
 */
static size_t register_prefix_length(const uint8_t *bytes, size_t size)
{
	uint8_t last = size ? bytes[size - 1] : 0;

	if (size >= 2 && bytes[size - 2] == REX2 && last & 0x30 && !(last & ~0x33))
		return 2;
	return last > 0x40 && last <= 0x43;
}

bool uwc_x86_decode_call_before(unsigned word_size, struct uwc_bytes code, unsigned choice,
				struct uwc_insn *insn)
{
	const uint8_t *end = code.data + code.size;

	if (code.size >= DIRECT_CALL_LENGTH && end[-DIRECT_CALL_LENGTH] == DIRECT_CALL &&
	    choice-- == 0) {
		memset(insn, 0, offsetof(struct uwc_insn, ops));
		insn->length = DIRECT_CALL_LENGTH;
		insn->flow = UWC_FLOW_CALL;
		insn->target =
			code.vaddr + code.size + (uint64_t)uwc_sign_extend(uwc_le32(end - 4), 32);
		return true;
	}
	if (code.size >= 8 && !has_indirect_opcode(uwc_le64(end - 8)))
		return false;
	for (size_t length = 2; length <= LONGEST_INDIRECT_CALL && length <= code.size; length++) {
		const uint8_t *start = end - length;

		if (start[0] != INDIRECT_CALL ||
		    indirect_call_length(start[1], length > 2 ? start[2] : 0) != length)
			continue;

		size_t prefix =
			word_size == 8 ? register_prefix_length(code.data, code.size - length) : 0;

		if (prefix && choice-- == 0)
			return decode_last(word_size, code, length + prefix, insn);
		if (choice-- == 0)
			return decode_last(word_size, code, length, insn);
	}
	return false;
}

void uwc_x86_mark_call_ends(struct uwc_bytes code, uint8_t *marks)
{
	const uint8_t *end = code.data + code.size;

	memset(marks, 0, code.size + 1);
	for (const uint8_t *at = code.data; (at = memchr(at, DIRECT_CALL, end - at)); at++)
		if (end - at >= DIRECT_CALL_LENGTH)
			marks[at - code.data + DIRECT_CALL_LENGTH] = true;
	for (const uint8_t *at = code.data; (at = memchr(at, INDIRECT_CALL, end - at)); at++) {
		size_t left = end - at;
		size_t length = left < 2 ? 0 : indirect_call_length(at[1], left > 2 ? at[2] : 0);

		if (length && length <= left)
			marks[at - code.data + length] = true;
	}
}

/*
 * The instructions that end in a 32-bit displacement from the pc, by their first two bytes:
 *
 *     e8        call             ff 15     call through a word
 *     e9        jmp              ff 25     jmp through a word
 *     0f 8x     conditional jmp  8d 05     lea, to any register
 *
 * Returns a bit for each of 16 bytes that starts one. It reads 17.
 */
static uint64_t reference_starts(const uint8_t *bytes)
{
	/* Multiplying by this gathers the low bits of eight bytes in the top byte. */
	const uint64_t gather = UINT64_C(0x0102040810204080);
	byte_vector first, second, hits;

	memcpy(&first, bytes, sizeof(first));
	memcpy(&second, bytes + 1, sizeof(second));
	hits = (byte_vector)(((first & 0xfe) == DIRECT_CALL) |
			     ((first == LOAD_ADDRESS) & ((second & 0xc7) == 0x05)) |
			     ((first == 0x0f) & ((second & 0xf0) == 0x80)) |
			     ((first == INDIRECT_CALL) & ((second == 0x15) | (second == 0x25)))) &
	       1;
	return uwc_le64((const uint8_t *)&hits) * gather >> 56 |
	       uwc_le64((const uint8_t *)&hits + 8) * gather >> 56 << 8;
}

/* The same for the block at `at`, which may be cut short by the end of the code. */
static uint64_t block_starts(struct uwc_bytes code, size_t at)
{
	const uint8_t *bytes = code.data + at;
	uint8_t padded[BLOCK_BYTES + 1];

	if (code.size - at < sizeof(padded))
		bytes = memcpy(memset(padded, 0, sizeof(padded)), bytes, code.size - at);
	return reference_starts(bytes) | reference_starts(bytes + 16) << 16 |
	       reference_starts(bytes + 32) << 32 | reference_starts(bytes + 48) << 48;
}

size_t uwc_x86_find_references(struct uwc_bytes code, struct uwc_reference *found)
{
	size_t count = 0;

	for (size_t block = 0; block < code.size; block += BLOCK_BYTES) {
		for (uint64_t starts = block_starts(code, block); starts; starts &= starts - 1) {
			size_t at = block + (size_t)__builtin_ctzll(starts);
			const uint8_t *bytes = code.data + at;
			size_t end = at + DIRECT_CALL_LENGTH + ((bytes[0] & 0xfe) != DIRECT_CALL);

			if (end > code.size)
				continue;

			/* The CPU cannot predict the kind, so it is computed without a branch. */
			bool is_call = (bytes[0] == DIRECT_CALL) |
				       ((bytes[0] == INDIRECT_CALL) & (bytes[1] == 0x15));

			found[count++] = (struct uwc_reference){
				.target = (int32_t)(end + uwc_le32(code.data + end - 4)),
				.offset = (uint16_t)at,
				.kind = UWC_REFERENCE_JUMP - is_call + (bytes[0] == LOAD_ADDRESS)
			};
		}
	}
	return count;
}

/* Whether the instruction with this REX prefix, opcode and ModRM byte replaces rsp. */
static bool replaces_rsp(uint8_t rex, uint8_t opcode, uint8_t modrm)
{
	bool reg_is_rsp = !(rex & 4) && (modrm & 0x38) == 0x20;
	bool rm_is_rsp = !(rex & 1) && (modrm & 0xc7) == 0xc4;

	switch (opcode) {
	case 0x8b: /* mov */
	case LOAD_ADDRESS:
		return reg_is_rsp;
	case 0x89: /* mov */
	case 0x29: /* sub */
		return rm_is_rsp;
	case 0x87: /* xchg */
		return reg_is_rsp || rm_is_rsp;
	case EXCHANGE_RSP:
		return !(rex & 1);
	case 0x81:
	case 0x83: /* and */
		return rm_is_rsp && (modrm & 0x38) == 0x20;
	default:
		return false;
	}
}

bool uwc_x86_64_may_replace_sp(struct uwc_bytes code)
{
	const uint8_t *end = code.data + code.size;

	for (size_t at = 0; at + 2 <= code.size; at++)
		if ((code.data[at] & 0xf8) == 0x48 &&
		    replaces_rsp(code.data[at], code.data[at + 1],
				 at + 2 < code.size ? code.data[at + 2] : 0))
			return true;
	/* REX2 has REX's bits, and above them the fifth bits of the same registers. */
	for (const uint8_t *at = code.data; (at = memchr(at, REX2, end - at)); at++)
		if (end - at >= 4 && (at[1] & 0x88) == 8 &&
		    replaces_rsp(at[1] | at[1] >> 4, at[2], at[3]))
			return true;
	return false;
}

/* With no prefix to go by, the single byte of `xchg %eax, %esp` would be found everywhere. */
bool uwc_x86_32_may_replace_sp(struct uwc_bytes code)
{
	for (size_t at = 0; at + 2 <= code.size; at++)
		if (code.data[at] != EXCHANGE_RSP &&
		    replaces_rsp(0, code.data[at], code.data[at + 1]))
			return true;
	return false;
}

bool uwc_x86_may_have_syscall(struct uwc_bytes code)
{
	const uint8_t interrupt = 0xcd, syscall[] = { 0x0f, 0x05 }, sysenter[] = { 0x0f, 0x34 };

	for (size_t at = 0; at + 2 <= code.size; at++)
		if (code.data[at] == interrupt || !memcmp(code.data + at, syscall, 2) ||
		    !memcmp(code.data + at, sysenter, 2))
			return true;
	return false;
}
