/* SPDX-License-Identifier: MIT */
/* Decoding in either instruction set: lengths, IT blocks, and calls seen from behind. */
#include "arch/arm/effects.h"

static bool decode_thumb(struct uwc_bytes code, unsigned it_state, struct uwc_insn *insn)
{
	struct arm_decoder decoder = { .insn = insn,
				       .pc = code.vaddr + 4,
				       .thumb = true,
				       .in_it_block = bits(it_state, 3, 0) };
	uint16_t first;

	if (code.size < 2 || code.vaddr % 2)
		return false;
	first = uwc_le16(code.data);
	uwc_insn_begin(insn, uwc_thumb_is_wide(first) ? 4 : 2);
	insn->next_state = ARM_STATE_THUMB;
	if (decoder.in_it_block)
		set_condition(insn, bits(it_state, 7, 4));
	if (bits(it_state, 2, 0))
		insn->next_state |= ((it_state & 0xe0) | (it_state << 1 & 0x1f))
				    << ARM_STATE_IT_SHIFT;
	if (insn->length == 2)
		return uwc_arm_decode_thumb16(&decoder, first);
	return code.size >= 4 &&
	       uwc_arm_decode_thumb32(&decoder, (uint32_t)first << 16 | uwc_le16(code.data + 2));
}

static bool decode_arm(struct uwc_bytes code, struct uwc_insn *insn)
{
	struct arm_decoder decoder = { .insn = insn, .pc = code.vaddr + 8 };

	if (code.size < 4 || code.vaddr % 4)
		return false;
	uwc_insn_begin(insn, 4);
	return uwc_arm_decode_a32(&decoder, uwc_le32(code.data));
}

bool uwc_arm_decode(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn)
{
	bool thumb = state & ARM_STATE_THUMB;

	if (!(thumb ? decode_thumb(code, state >> ARM_STATE_IT_SHIFT, insn)
		    : decode_arm(code, insn)))
		return false;
	/* Before blx, a call through a register was "mov lr, pc" and then any jump. */
	if (state & ARM_STATE_LINKED && insn->length == (thumb ? 2 : 4) &&
	    (insn->flow == UWC_FLOW_JUMP || insn->flow == UWC_FLOW_RETURN))
		insn->flow = UWC_FLOW_CALL;
	return true;
}

/* Decodes the instruction of this length that ends `gap` bytes before the end of `code`. */
static bool decode_behind(struct uwc_bytes code, size_t gap, size_t length, uint16_t state,
			  struct uwc_insn *insn)
{
	size_t skip = code.size - gap - length;

	return code.size >= gap + length &&
	       uwc_arm_decode((struct uwc_bytes){ code.data + skip, length, code.vaddr + skip },
			      state, insn) &&
	       insn->length == length;
}

static bool call_of_length(struct uwc_bytes code, size_t length, uint16_t mode,
			   struct uwc_insn *insn)
{
	uint16_t state = mode;

	if (decode_behind(code, length, length, mode, insn))
		state |= insn->next_state & ARM_STATE_LINKED;
	return decode_behind(code, 0, length, state, insn) && insn->flow == UWC_FLOW_CALL;
}

/* The list of a wide push or pop of r4 to r10 and lr reads as "blx lr". */
static bool ends_in_register_list(struct uwc_bytes code)
{
	uint16_t first = code.size >= 4 ? uwc_le16(code.data + code.size - 4) : 0;

	return first == 0xe92d || first == 0xe8bd;
}

/* There is never a second choice: the last halfword of a bl is no blx to a register. */
bool uwc_arm_decode_call_before(struct uwc_bytes code, uint16_t state, unsigned choice,
				struct uwc_insn *insn)
{
	uint16_t mode = state & ARM_STATE_THUMB;

	return choice == 0 &&
	       (call_of_length(code, 4, mode, insn) ||
		(mode && !ends_in_register_list(code) && call_of_length(code, 2, mode, insn)));
}
