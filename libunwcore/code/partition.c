/* SPDX-License-Identifier: MIT */
/*
 * A function can start only where it is called, or where no instruction runs into it. Those places
 * cut the code into runs. A jump within a function then joins the runs that it spans:
 *
 *      f:  test %edi, %edi      run 1
 *          je   1f              joins runs 1 and 2
 *          ret
 *      1:  xor  %eax, %eax      run 2
 *          jmp  g               a tail call, since it has no frame and goes to the start of a run
 *      g:  ...                  run 3
 *
 * A jump that spans the certain start of a function joins nothing. It leads to a cold part, or to
 * code that several functions share.
 */
#include "code/partition.h"

#include <stdlib.h>

#include "code/effects.h"
#include "code/explorer.h"
#include "code/xrefs.h"

#define CERTAIN_MARKS (UWC_MARK_CALLED | UWC_MARK_WHOLE | UWC_MARK_EXPORTED)
#define MAX_CHECKED_REFERENCES 4
/* Indexing this many bytes of references costs about as much as tracing one. */
#define INDEXED_PER_TRACED 64
#define ALWAYS_INDEXED_BYTES (128 << 10)

enum certainty {
	NOT_ASKED,
	UNCERTAIN,
	CERTAIN
};

struct run {
	struct uwc_range range;
	uint8_t certainty; /* that it starts a function */
	bool is_joined;	   /* to the run before it */
	bool is_unreached; /* nothing that is known can lead to it but a call */
	bool is_fragment;  /* it needs a frame that it has not built */
	bool jumps_afar;   /* into the middle of a function that lies elsewhere */
};

struct partition {
	struct uwc_code *code;
	const struct uwc_pc *pc;
	const struct uwc_control_flow *flow;
	struct uwc_range whole;
	UWC_ARRAY(struct run) runs;
};

static bool starts_run(unsigned marks)
{
	return marks & UWC_MARK_INSN &&
	       (marks & UWC_MARK_CALLED || !(marks & UWC_MARK_FALLEN_INTO));
}

static void find_runs(struct partition *partition)
{
	const struct uwc_control_flow *flow = partition->flow;
	bool follows_computed_jump = false;

	for (uint64_t vaddr = flow->range.start; vaddr < flow->range.end; vaddr++) {
		unsigned marks = uwc_marks_at(flow, vaddr);

		if (starts_run(marks)) {
			struct run run = { .range = { vaddr, vaddr },
					   .is_fragment = marks & UWC_MARK_FRAGMENT };

			follows_computed_jump &= !(marks & CERTAIN_MARKS);
			run.is_unreached = !follows_computed_jump &&
					   !(marks & (UWC_MARK_REACHED | UWC_MARK_FRAGMENT));
			if (!UWC_ARRAY_ADD(partition->code->account, partition->runs, run))
				return;
		}
		follows_computed_jump |= !!(marks & UWC_MARK_COMPUTED_JUMP);
		if (marks & UWC_MARK_CODE && partition->runs.count)
			partition->runs.items[partition->runs.count - 1].range.end = vaddr + 1;
	}
}

/* The code to search for references. A small gap in a large binary is not worth its whole index. */
static struct uwc_range range_of_references(const struct partition *partition,
					    const struct uwc_pc *target)
{
	struct uwc_range all =
		uwc_code_index_range(partition->code, target, UWC_INDEX_WHOLE_IF_SMALL);
	struct uwc_range traced = partition->flow->range;
	uint64_t worth = ALWAYS_INDEXED_BYTES + INDEXED_PER_TRACED * (traced.end - traced.start);

	return all.end - all.start <= worth ? all : traced;
}

static bool has_reference(const struct partition *partition, const struct uwc_pc *target,
			  enum uwc_reference_kind kind)
{
	struct uwc_code *code = partition->code;
	uint64_t sources[MAX_CHECKED_REFERENCES];
	size_t count =
		uwc_code_references(code, target, kind, range_of_references(partition, target),
				    sources, UWC_COUNT(sources));

	for (size_t i = 0; i < count; i++) {
		struct uwc_pc source = uwc_pc_at(target, sources[i]);

		if (uwc_code_starts_insn(code, &source))
			return true;
	}
	return false;
}

static bool find_certainty(const struct partition *partition, const struct run *run)
{
	struct uwc_pc start = uwc_pc_at(partition->pc, run->range.start);
	unsigned marks = uwc_marks_at(partition->flow, start.vaddr);

	if (marks & CERTAIN_MARKS || (marks & UWC_MARK_PROLOGUE && run->is_unreached))
		return true;
	/* Code outside the traced range may call it or take its address. */
	return start.arch->scanner && !(marks & UWC_MARK_FRAMED) &&
	       (has_reference(partition, &start, UWC_REFERENCE_CALL) ||
		has_reference(partition, &start, UWC_REFERENCE_ADDRESS));
}

static bool is_certain_start(const struct partition *partition, struct run *run)
{
	if (run->certainty == NOT_ASKED)
		run->certainty = find_certainty(partition, run) ? CERTAIN : UNCERTAIN;
	return run->certainty == CERTAIN;
}

/*
 * Joins all the runs from one address to another, unless a function starts among them. Only a
 * function with a frame has landing pads, so in any other every run has to be reached.
 */
static bool join(struct partition *partition, uint64_t one, uint64_t other, bool allows_unreached)
{
	struct run *runs = partition->runs.items;
	size_t first = UWC_ARRAY_UP_TO(partition->runs, UWC_MIN(one, other));
	size_t end = UWC_ARRAY_UP_TO(partition->runs, UWC_MAX(one, other));

	for (size_t i = first; i < end; i++)
		if (!runs[i].is_joined && ((runs[i].is_unreached && !allows_unreached) ||
					   is_certain_start(partition, &runs[i])))
			return false;
	for (size_t i = first; i < end; i++)
		runs[i].is_joined = true;
	return true;
}

static struct run *run_at(const struct partition *partition, uint64_t vaddr)
{
	size_t count = UWC_ARRAY_UP_TO(partition->runs, vaddr);

	return count ? &partition->runs.items[count - 1] : NULL;
}

static void join_by_jump(struct partition *partition, const struct uwc_jump *jump)
{
	const struct uwc_control_flow *flow = partition->flow;
	bool has_frame = uwc_marks_at(flow, jump->from) & UWC_MARK_FRAMED;
	bool needs_frame = uwc_marks_at(flow, jump->to) & UWC_MARK_FRAMED;
	struct run *source = run_at(partition, jump->from);

	if (!source)
		return;
	source->is_fragment |= needs_frame && !has_frame;
	source->jumps_afar |= !uwc_range_has(partition->whole, jump->to) ||
			      !join(partition, jump->from, jump->to, has_frame || needs_frame);
}

static void join_by_inner_jumps(struct partition *partition)
{
	const struct uwc_control_flow *flow = partition->flow;
	uint64_t ended_table = 0;

	for (size_t i = 0; i < flow->jumps.count; i++) {
		const struct uwc_jump *jump = &flow->jumps.items[i];
		unsigned marks = uwc_marks_at(flow, jump->to);

		if (jump->kind == UWC_JUMP_INNER)
			join_by_jump(partition, jump);
		if (jump->kind != UWC_JUMP_BY_TABLE || jump->from == ended_table ||
		    !uwc_range_has(flow->range, jump->to))
			continue;
		/* A case that is never taken may be the padding after the function. */
		if (marks & UWC_MARK_CODE && !(marks & UWC_MARK_INSN))
			ended_table = jump->from;
		else if (starts_run(marks) && jump->to > jump->from &&
			 !join(partition, jump->from, jump->to, true))
			ended_table = jump->from;
	}
}

/* A guess needs more: something has to lead to every run that it spans. */
static void join_by_guesses(struct partition *partition)
{
	const struct uwc_control_flow *flow = partition->flow;

	for (size_t i = 0; i < flow->jumps.count; i++) {
		const struct uwc_jump *jump = &flow->jumps.items[i];

		if (jump->kind != UWC_JUMP_GUESSED || !starts_run(uwc_marks_at(flow, jump->to)))
			continue;

		const struct run *run = run_at(partition, jump->to);

		while (run > partition->runs.items && run->range.start > jump->from &&
		       (run->is_joined || uwc_marks_at(flow, run->range.start) & UWC_MARK_REACHED))
			run--;
		if (run->range.start <= jump->from)
			join(partition, jump->from, jump->to, true);
	}
}

/* For a jump that has no frame and no condition. */
static bool is_tail_call(const struct partition *partition, const struct uwc_jump *jump)
{
	unsigned marks = uwc_marks_at(partition->flow, jump->to);
	const struct run *source = run_at(partition, jump->from);
	const struct run *target = run_at(partition, jump->to);

	if (!source || !target || !(marks & UWC_MARK_INSN))
		return true;
	if (target->range.start != jump->to || target->is_joined || marks & UWC_MARK_FRAMED)
		return false;
	/* A jump over the padding before a loop. */
	if (target == source + 1)
		return !(marks & UWC_MARK_LOOP_HEAD);
	/* A jump over the rest of the function, to code that is not aligned as functions are. */
	for (const struct run *run = source + 1; run < target; run++)
		if (!run->is_joined)
			return true;
	return target < source || jump->to % UWC_USUAL_ALIGNMENT == 0 ||
	       target[-1].range.end != jump->to;
}

static void join_by_other_jumps(struct partition *partition)
{
	const struct uwc_control_flow *flow = partition->flow;

	for (size_t i = 0; i < flow->jumps.count; i++) {
		const struct uwc_jump *jump = &flow->jumps.items[i];

		if (jump->kind == UWC_JUMP_MAY_BE_TAIL_CALL && !is_tail_call(partition, jump))
			join_by_jump(partition, jump);
	}
}

/* No known jump leads to a landing pad, or to the case of a switch whose table was not found. */
static void join_fragments(struct partition *partition)
{
	for (size_t i = 1; i < partition->runs.count; i++) {
		struct run *run = &partition->runs.items[i];

		if (run->is_fragment && !run->jumps_afar)
			join(partition, run->range.start - 1, run->range.start, true);
	}
}

void uwc_partition_code(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_range whole,
			struct uwc_control_flow *flow, uwc_ranges *functions)
{
	struct partition partition = { .code = code, .pc = pc, .flow = flow, .whole = whole };

	if (pc->arch->has_partial_decoder)
		return;
	uwc_trace_control_flow(code, pc, flow);
	find_runs(&partition);
	join_by_inner_jumps(&partition);
	join_by_guesses(&partition);
	join_by_other_jumps(&partition);
	join_fragments(&partition);
	/* More of those jumps now lead into the middle of a function. */
	join_by_other_jumps(&partition);
	for (size_t i = 0; i < partition.runs.count; i++) {
		const struct run *run = &partition.runs.items[i];

		if (run->is_joined && functions->count)
			functions->items[functions->count - 1].end = run->range.end;
		else if (!UWC_ARRAY_ADD(code->account, *functions, run->range))
			break;
	}
	free(partition.runs.items);
}

/*
 * Whether two traps of one byte come before a prologue. Compilers pad with no-ops inside a
 * function, and never write two traps in a row there.
 */
static bool is_padded_start(struct uwc_code *code, const struct uwc_pc *in, uint64_t vaddr)
{
	struct uwc_bytes before = uwc_byte_cache_peek(&code->bytes, in->module, vaddr - 2);
	struct uwc_pc trap = uwc_pc_at(in, vaddr - 1), start = uwc_pc_at(in, vaddr);
	struct uwc_insn insn;

	if (before.size < 2 || before.data[0] != before.data[1] ||
	    !uwc_code_decode(code, &trap, &insn) || insn.flow != UWC_FLOW_TRAP ||
	    insn.length != 1 || !uwc_code_decode(code, &start, &insn))
		return false;
	if (insn.flags & UWC_INSN_ENTRY)
		start.vaddr += insn.length;
	return uwc_code_decode(code, &start, &insn) &&
	       uwc_insn_pushes_any(in->arch, &insn, in->arch->callee_saved) &&
	       uwc_code_starts_insn(code, &trap);
}

struct uwc_range uwc_narrow_by_padding(struct uwc_code *code, const struct uwc_pc *pc,
				       struct uwc_range range)
{
	uint64_t aligned = pc->vaddr - pc->vaddr % UWC_USUAL_ALIGNMENT;

	if (pc->arch->code_align != 1)
		return range;
	for (uint64_t at = aligned; at > range.start; at -= UWC_USUAL_ALIGNMENT)
		if (is_padded_start(code, pc, at))
			range.start = at;
	for (uint64_t at = aligned + UWC_USUAL_ALIGNMENT; at > aligned && at < range.end;
	     at += UWC_USUAL_ALIGNMENT)
		if (is_padded_start(code, pc, at))
			range.end = at;
	return range;
}
