/* SPDX-License-Identifier: MIT */
/* What instructions do to their frame. */
#pragma once

#include "arch/frame_effect.h"
#include "code/code.h"

/* A call or jump through a GOT slot that the module itself defines is given as a direct one. */
bool uwc_code_frame_effect(struct uwc_code *code, const struct uwc_pc *pc,
			   struct uwc_frame_effect *effect);

/* Some instructions that neither branch nor change sp or the frame pointer, and the one after. */
struct uwc_straight_line {
	struct uwc_frame_effect last;
	uint32_t starts; /* bit n is set if one of them, the last included, starts n bytes in */
	uint8_t count;	 /* before the last */
	uint8_t bytes;	 /* likewise */
};

/*
 * The straight line that starts at a pc. Cached, and so far cheaper than its single instructions.
 */
bool uwc_code_straight_line(struct uwc_code *code, const struct uwc_pc *pc,
			    struct uwc_straight_line *line);
/* Whether decoding the bytes before a pc comes to an instruction that starts there. */
bool uwc_code_starts_insn(struct uwc_code *code, const struct uwc_pc *pc);
/* Whether it comes to a call that ends there, and not only to bytes that look like one. */
bool uwc_code_ends_call(struct uwc_code *code, const struct uwc_pc *pc);
