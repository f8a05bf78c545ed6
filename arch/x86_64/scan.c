/* SPDX-License-Identifier: MIT */
/* Finding calls and branches among bytes, without knowing where instructions begin. */
#include "arch/x86_64/x86_64.h"
#include "base/bytes.h"

#define DIRECT_CALL 0xe8
#define DIRECT_CALL_LENGTH 5
#define INDIRECT_CALL 0xff
#define LOAD_ADDRESS 0x8d
#define LONGEST_INDIRECT_CALL 7 /* without prefixes */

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

static bool decode_last(struct uwc_bytes code, size_t length, struct uwc_insn *insn)
{
	size_t skipped = code.size - length;

	return uwc_x86_64_decode(
		(struct uwc_bytes){ code.data + skipped, length, code.vaddr + skipped }, 0, insn);
}

/* Whether any of the eight bytes is 0xff. */
static bool has_indirect_opcode(uint64_t bytes)
{
	return (~bytes - UINT64_C(0x0101010101010101)) & bytes & UINT64_C(0x8080808080808080);
}

bool uwc_x86_64_decode_call_before(struct uwc_bytes code, uint16_t state, unsigned choice,
				   struct uwc_insn *insn)
{
	const uint8_t *end = code.data + code.size;

	(void)state;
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
		/* Compilers write a REX prefix only where it selects a register. */
		if (length < code.size && start[-1] > 0x40 && start[-1] <= 0x43 && choice-- == 0)
			return decode_last(code, length + 1, insn);
		if (choice-- == 0)
			return decode_last(code, length, insn);
	}
	return false;
}

void uwc_x86_64_mark_call_ends(struct uwc_bytes code, uint8_t *marks)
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

/* The length of a branch or lea at `bytes` that ends in a 32-bit displacement from the pc, or 0. */
static size_t far_branch_length(const uint8_t *bytes)
{
	if ((bytes[0] & ~1) == DIRECT_CALL)
		return DIRECT_CALL_LENGTH;
	if (bytes[0] == LOAD_ADDRESS)
		return (bytes[1] & 0xc7) == 0x05 ? 6 : 0;
	if (bytes[0] == 0x0f)
		return (bytes[1] & 0xf0) == 0x80 ? 6 : 0;
	return bytes[0] == INDIRECT_CALL && (bytes[1] == 0x15 || bytes[1] == 0x25) ? 6 : 0;
}

/* Goes on from `at`, many bytes at a time, while far_branch_length() would give 0. */
static size_t skip_to_branch(struct uwc_bytes code, size_t at)
{
	for (; at + sizeof(byte_vector) < code.size; at += sizeof(byte_vector)) {
		byte_vector first, second, hits;

		memcpy(&first, code.data + at, sizeof(first));
		memcpy(&second, code.data + at + 1, sizeof(second));
		hits = (byte_vector)(((first & 0xfe) == DIRECT_CALL) |
				     ((first == LOAD_ADDRESS) & ((second & 0xc7) == 0x05)) |
				     ((first == 0x0f) & ((second & 0xf0) == 0x80)) |
				     ((first == INDIRECT_CALL) &
				      ((second == 0x15) | (second == 0x25))));

		uint64_t low = uwc_le64((const uint8_t *)&hits);
		uint64_t high = uwc_le64((const uint8_t *)&hits + 8);

		if (low | high)
			return at + (low ? 0 : 8) + __builtin_ctzll(low ? low : high) / 8;
	}
	return at;
}

size_t uwc_x86_64_find_branch(struct uwc_bytes code, uint64_t *target)
{
	for (size_t at = 0; (at = skip_to_branch(code, at)) + DIRECT_CALL_LENGTH <= code.size;
	     at++) {
		size_t end = at + far_branch_length(code.data + at);

		if (end > at && end <= code.size) {
			*target = code.vaddr + end +
				  (uint64_t)uwc_sign_extend(uwc_le32(code.data + end - 4), 32);
			return at;
		}
	}
	return code.size;
}
