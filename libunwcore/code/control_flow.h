/* SPDX-License-Identifier: MIT */
/* The control flow of a stretch of code whose functions are not known. */
#pragma once

#include "base/array.h"
#include "code/context.h"

/* What is known of one byte. */
enum uwc_flow_mark {
	UWC_MARK_CODE = 1 << 0,	       /* it is part of an instruction */
	UWC_MARK_INSN = 1 << 1,	       /* an instruction starts there */
	UWC_MARK_FALLEN_INTO = 1 << 2, /* the instruction before goes on to it */
	UWC_MARK_LITERAL = 1 << 3,     /* an instruction loads it */
	UWC_MARK_LABEL = 1 << 4,       /* it has a symbol */
	UWC_MARK_CALLED = 1 << 5,
	UWC_MARK_BASE_MODE = 1 << 6, /* these two say in which instruction set it is entered */
	UWC_MARK_OTHER_MODE = 1 << 7,
	/* The code from there is a whole function: it builds a frame, removes it and returns. */
	UWC_MARK_WHOLE = 1 << 8,
	/* The code from there needs a frame that it has not built, so it is no function's start. */
	UWC_MARK_FRAGMENT = 1 << 9,
	UWC_MARK_EXPORTED = 1 << 10, /* its symbol is global */
	UWC_MARK_FRAMED = 1 << 11, /* the instruction is seen to run with a frame, or to need one */
	UWC_MARK_REACHED = 1 << 12, /* by a jump, or perhaps by a return */
	UWC_MARK_LOOP_HEAD = 1 << 13,
	UWC_MARK_PROLOGUE =
		1 << 14, /* the instruction pushes a register that a callee has to keep */
	UWC_MARK_COMPUTED_JUMP = 1 << 15 /* the instruction jumps to places that are not known */
};

enum uwc_jump_kind {
	UWC_JUMP_INNER, /* conditional, or made with a frame */
	UWC_JUMP_MAY_BE_TAIL_CALL,
	/* The entries of one table follow each other. The last ones may lie past its true end. */
	UWC_JUMP_BY_TABLE,
	UWC_JUMP_GUESSED /* by a word that is at least near a table */
};

struct uwc_jump {
	uint64_t from;
	uint64_t to;
	enum uwc_jump_kind kind;
};

struct uwc_control_flow {
	struct uwc_range range;
	uint16_t *marks; /* enum uwc_flow_mark, for each byte of the range */
	UWC_ARRAY(struct uwc_jump) jumps;
};

/*
 * Adds to the marks, and fills the jumps, by exploring from each byte that no earlier path has
 * explained, in ascending order. `pc` gives the module and the CPU.
 */
void uwc_trace_control_flow(struct uwc_code *code, const struct uwc_pc *pc,
			    struct uwc_control_flow *flow);

/* 0 outside the range. */
static inline unsigned uwc_marks_at(const struct uwc_control_flow *flow, uint64_t vaddr)
{
	return uwc_range_has(flow->range, vaddr) ? flow->marks[vaddr - flow->range.start] : 0;
}
