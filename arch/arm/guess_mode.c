/* SPDX-License-Identifier: MIT */
/*
 * Tells ARM code from Thumb by its bytes, since perf samples no status register and stripped files
 * have no mapping symbols. Each word is evidence for one or the other. The mode changes only after
 * an instruction that does not go on, so evidence from beyond one of those counts for little.
 */
#include "arch/arm/emit.h"
#include "arch/arm/target.h"

#define WINDOW_WORDS 16
/* How much evidence passes from word to word: within a run of code, and across its end. */
#define WITHIN_RUN 14
#define ACROSS_END 2

static bool is_near_branch(uint32_t word)
{
	return bits(word, 23, 20) == 0 || bits(word, 23, 20) == 0xf;
}

/* Thumb has the same upper halves, but seldom after such a halfword, unless that is bx lr. */
static bool is_arm_push_or_pop(uint32_t word)
{
	return (word >> 12 == 0xe92d4 && word != 0xe92d4770) || word >> 12 == 0xe8bd8;
}

/* Evidence from a word whose top bits are ARM's "always". In Thumb, they begin a branch or more. */
static int always_evidence(uint32_t word)
{
	switch (bits(word, 27, 24)) {
	case 0:
		return bit(word, 23) ? 3 : 0;
	case 6:
	case 7:
		return 0;
	case 8:
	case 9:
		if (is_arm_push_or_pop(word))
			return 6;
		return bit(word, 22) ? -5 : 1;
	case 10:
	case 11:
		if (bits(word, 23, 16) == 0xff)
			return 6;
		return is_near_branch(word) ? 2 : -4;
	case 12:
	case 13:
	case 14:
		return bits(word, 11, 9) == 5 ? 2 : -4;
	case 15:
		return bits(word, 19, 0) ? -4 : 6;
	default:
		return 5;
	}
}

/* Arithmetic with a small constant or an unshifted register, or a transfer with a small offset. */
static bool is_plain(uint32_t word)
{
	if (bits(word, 27, 25) == 4)
		return !bit(word, 22) && bits(word, 24, 23) == 1;
	return bits(word, 11, 8) == 0 && (bit(word, 25) != bit(word, 26) || !bits(word, 7, 4));
}

/* Conditional ARM code is mostly short branches, and then moves, additions, compares and loads. */
static int conditional_evidence(uint32_t word, uint32_t neighbour)
{
	unsigned condition = bits(word, 31, 28);
	unsigned op = bits(word, 27, 20);

	if (op >> 4 == 10 && (bits(word, 23, 12) == 0 || bits(word, 23, 12) == 0xfff))
		return 5;
	if ((op == 0x1a || op == 0x3a || op == 0x3e) && !bits(word, 19, 16))
		return 4;
	if (bits(word, 27, 4) == 0x12fff1 || op << 4 == 0x8b0)
		return bits(word, 19, 16) >= ARM_SP ? 5 : -1;
	if ((condition >= 4 && condition <= 7) || uwc_thumb_is_wide(word))
		return -4;
	/* Hand-written code has runs under one condition. */
	if (neighbour >> 28 == condition && condition != 9 && op >> 4 <= 9 && is_plain(word) &&
	    is_plain(neighbour))
		return 3;
	return op >> 4 <= 5 ? -1 : -3;
}

static int unconditional_evidence(uint32_t word)
{
	if ((word & 0xfd30f000) == 0xf510f000 || word >> 8 == 0xf57ff0) /* preloads, barriers */
		return 5;
	if (bits(word, 27, 25) == 5)
		return is_near_branch(word) ? 0 : -4;
	return bits(word, 27, 24) >= 2 && bits(word, 27, 24) <= 4 ? 0 : -4; /* NEON */
}

/* Roughly the logarithm of how much likelier the word is in ARM code than in Thumb. */
static int evidence(uint32_t word, uint32_t neighbour)
{
	if (word == 0xe7fd4778 || word == 0x46c04778) /* a veneer's bx pc, and its filler */
		return -WITHIN_RUN;
	if (bits(word, 31, 28) != CONDITION_ALWAYS && (word & 0x0e00fc00) == 0x0a00ec00 &&
	    bits(word, 23, 16) != 0xff) /* Thumb's VFP */
		return -7;
	if (bits(word, 31, 28) == 0xf)
		return unconditional_evidence(word);
	if (bits(word, 31, 28) == CONDITION_ALWAYS)
		return always_evidence(word);
	return conditional_evidence(word, neighbour);
}

/* b, bx, a load or computation of the pc, or a nop. */
static bool ends_arm_run(uint32_t word)
{
	return word >> 24 == 0xea || (word & 0xfffffff0) == 0xe12fff10 ||
	       (word & 0xfe108000) == 0xe8108000 || (word & 0xfc10f000) == 0xe410f000 ||
	       (word & 0xfc00f000) == 0xe000f000 || word == 0xe1a00000;
}

/* bx, pop {pc}, udf or a nop. */
static bool ends_thumb_run(uint16_t half)
{
	return (half & 0xff87) == 0x4700 || half >> 8 == 0xbd || half >> 8 == 0xde ||
	       half == 0xbf00 || half == 0x46c0;
}

static int reach_after(uint32_t word)
{
	bool wide_end = (word & 0x8000ffff) == 0x8000e8bd || (word & 0xd000f800) == 0x9000f000 ||
			word == 0xfb04f85d;

	return ends_arm_run(word) || wide_end || ends_thumb_run(word) || ends_thumb_run(word >> 16)
		       ? ACROSS_END
		       : WITHIN_RUN;
}

static int clamp(int value, int limit)
{
	if (value > limit)
		return limit;
	return value < -limit ? -limit : value;
}

uint16_t uwc_arm_guess_mode(struct uwc_bytes code, uint64_t vaddr)
{
	uint64_t offset = vaddr - code.vaddr;
	const uint8_t *here;
	size_t before;
	size_t after;
	int behind = 0;
	int ahead = 0;
	uint32_t following = UINT32_MAX;

	if (vaddr % 4 || offset >= code.size || code.size - offset < 4)
		return ARM_STATE_THUMB;
	here = code.data + offset;
	before = offset / 4;
	after = (code.size - offset) / 4;
	for (size_t i = before < WINDOW_WORDS ? before : WINDOW_WORDS; i > 0; i--) {
		uint32_t word = uwc_le32(here - 4 * i);

		/* What lies behind may be a literal pool, which says nothing. */
		behind = clamp(behind + evidence(word, uwc_le32(here - 4 * i + 4)),
			       reach_after(word) / 2);
	}
	for (size_t i = after < WINDOW_WORDS ? after : WINDOW_WORDS; i-- > 0;) {
		uint32_t word = uwc_le32(here + 4 * i);

		ahead = evidence(word, following) + clamp(ahead, reach_after(word));
		following = word;
	}
	return behind + ahead > 0 ? 0 : ARM_STATE_THUMB;
}
