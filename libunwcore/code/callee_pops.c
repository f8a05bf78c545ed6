/* SPDX-License-Identifier: MIT */
/*
 * How many bytes of arguments a callee pops. Its return instruction says so. Where that is out of
 * sight, behind a pointer or the PLT, the caller's own code tells, since it has sp aligned alike at
 * all such calls and at its own entry:
 *
 *      sub  $12, %esp
 *      push %eax          the address for a struct result
 *      call *%edx
 *      add  $12, %esp     sp is now 4 short of alignment,
 *      call *%ecx         so the first callee must have popped 4
 */
#include "arch/frame_effect.h"
#include "code/context.h"

#define SEARCH_BUDGET 600
#define MAX_BRANCHES 48
/* Whether code keeps the stack aligned at calls is judged for spans of this size. */
#define SPAN_BYTES 4096
/* A span counts as aligned if fewer than one in this many of its calls is not. */
#define CALLS_PER_STRAY 10

/* In place of a number of bytes. */
enum {
	POPS_UNSEEN = -1, /* the callee goes on through a pointer */
	POPS_NO_RETURN = -2
};

struct search_place {
	uint64_t vaddr;
	int64_t sp_offset;
};

/* A depth-first search that tracks only sp. It falls through first, as the likely path does. */
struct sp_search {
	struct uwc_code *code;
	struct uwc_pc at;  /* just after `insn` */
	int64_t sp_offset; /* before `insn` */
	struct uwc_insn insn;
	bool alive;
	unsigned budget;
	size_t count;
	struct search_place targets[MAX_BRANCHES]; /* of the branches seen; a vaddr once each */
	bool is_taken[MAX_BRANCHES];
};

static void add_target(struct sp_search *search, uint64_t vaddr)
{
	for (size_t i = 0; i < search->count; i++)
		if (search->targets[i].vaddr == vaddr)
			return;
	if (search->count < MAX_BRANCHES) {
		search->is_taken[search->count] = false;
		search->targets[search->count++] =
			(struct search_place){ vaddr, search->sp_offset };
	}
}

static void start_search(struct sp_search *search, struct uwc_code *code, const struct uwc_pc *from)
{
	*search = (struct sp_search){ .code = code,
				      .at = uwc_pc_at(from, from->vaddr),
				      .budget = SEARCH_BUDGET };
	add_target(search, from->vaddr);
}

static bool take_newest_target(struct sp_search *search)
{
	for (size_t i = search->count; i-- > 0;) {
		if (!search->is_taken[i]) {
			search->is_taken[i] = true;
			search->at.vaddr = search->targets[i].vaddr;
			search->sp_offset = search->targets[i].sp_offset;
			return true;
		}
	}
	return false;
}

/* Decodes the next instruction of this path or of another. False when none is left. */
static bool next_insn(struct sp_search *search)
{
	struct uwc_insn *insn = &search->insn;

	do {
		if (!search->budget || (!search->alive && !take_newest_target(search)))
			return false;
		search->budget--;
		search->alive = uwc_code_decode(search->code, &search->at, insn);
	} while (!search->alive);
	search->at.vaddr += insn->length;
	if (insn->flow == UWC_FLOW_JUMP && !(insn->flags & UWC_INSN_INDIRECT))
		add_target(search, insn->target);
	search->alive = insn->flow == UWC_FLOW_NEXT || insn->flow == UWC_FLOW_CALL ||
			insn->flow == UWC_FLOW_SYSCALL || insn->flags & UWC_INSN_CONDITIONAL;
	return true;
}

/* After a call: whether its callee is an import that does not return, or padding follows. */
static bool ends_function(struct sp_search *search)
{
	struct uwc_pc callee = uwc_pc_at(&search->at, search->insn.target);
	uint64_t slot = search->insn.flags & UWC_INSN_INDIRECT
				? uwc_insn_slot(&search->insn)
				: uwc_code_stub_slot(search->code, &callee);
	const struct uwc_binding *binding =
		slot ? uwc_code_binding(search->code, callee.module, slot) : NULL;
	struct uwc_insn next;

	return (binding && !binding->returns) ||
	       !uwc_code_decode(search->code, &search->at, &next) ||
	       (next.flags & UWC_INSN_PADDING &&
		(search->at.vaddr + next.length) % UWC_USUAL_ALIGNMENT == 0);
}

static int32_t pops_by_return(struct uwc_code *code, const struct uwc_pc *callee)
{
	int32_t pops = POPS_NO_RETURN;
	struct sp_search search;

	start_search(&search, code, callee);
	while (next_insn(&search)) {
		if (search.insn.flow == UWC_FLOW_RETURN)
			return uwc_return_pops(callee->arch, &search.insn);
		if (search.insn.flow == UWC_FLOW_CALL)
			search.alive = !ends_function(&search);
		else if (search.insn.flags & UWC_INSN_INDIRECT)
			pops = POPS_UNSEEN;
	}
	return search.budget && search.count < MAX_BRANCHES ? pops : POPS_UNSEEN;
}

static int32_t remembered(struct uwc_code *code, enum uwc_question question,
			  const struct uwc_pc *pc,
			  int32_t (*find)(struct uwc_code *code, const struct uwc_pc *pc))
{
	struct uwc_memo_key key = uwc_question_key(question, pc->module, pc->vaddr);
	const int32_t *known = uwc_memo_find(&code->memo, key);
	int32_t pops = known ? *known : find(code, pc);
	int32_t *kept = known ? NULL : uwc_memo_add(&code->memo, key, sizeof(*kept));

	if (kept)
		*kept = pops;
	return pops;
}

static int32_t pops_by_callee(struct uwc_code *code, const struct uwc_pc *in,
			      const struct uwc_insn *call)
{
	struct uwc_pc callee = uwc_pc_at(in, call->target);

	if (!(call->flags & UWC_INSN_INDIRECT))
		return remembered(code, UWC_ASK_CALLEE_POPS, &callee, pops_by_return);
	/* A target in thread-local data is the vdso's system call, which needs no alignment. */
	return call->op_count ? POPS_UNSEEN : 0;
}

static int32_t pops_to_align(const struct uwc_arch *arch, int64_t sp_offset)
{
	return (int32_t)((uint64_t)-sp_offset % arch->stack_align);
}

/* POPS_UNSEEN if the caller goes on by a switch or a computed goto before anything tells. */
static int32_t pops_by_alignment(struct uwc_code *code, const struct uwc_pc *after)
{
	const struct uwc_arch *arch = after->arch;
	struct uwc_frame_effect effect;
	bool has_unseen_path = false;
	struct sp_search search;

	start_search(&search, code, after);
	while (next_insn(&search)) {
		if (search.insn.flow == UWC_FLOW_RETURN)
			return pops_to_align(arch, search.sp_offset + arch->call_push);
		if (search.insn.flow == UWC_FLOW_CALL) {
			int32_t pops = pops_by_callee(code, after, &search.insn);

			if (pops == POPS_UNSEEN)
				return pops_to_align(arch, search.sp_offset);
			search.alive = pops != POPS_NO_RETURN;
			search.sp_offset += pops;
			continue;
		}
		uwc_arch_frame_effect(arch, &search.insn, &effect);
		search.alive &= effect.sp_base == arch->sp;
		search.sp_offset += effect.sp_offset;
		has_unseen_path |=
			search.insn.flow == UWC_FLOW_JUMP && search.insn.flags & UWC_INSN_INDIRECT;
	}
	return has_unseen_path ? POPS_UNSEEN : 0;
}

/* Whether nearly all calls in the span that starts at a pc fit that alignment. Some code has less.
 */
static int32_t keeps_alignment(struct uwc_code *code, const struct uwc_pc *span)
{
	struct uwc_pc at = *span;
	unsigned calls = 0, strays = 0;
	struct uwc_insn insn;

	while (at.vaddr - span->vaddr < SPAN_BYTES) {
		bool is_valid = uwc_code_decode(code, &at, &insn);

		at.vaddr += is_valid ? insn.length : at.arch->code_align;
		if (is_valid && insn.flow == UWC_FLOW_CALL &&
		    pops_by_callee(code, &at, &insn) == POPS_UNSEEN) {
			calls++;
			strays += remembered(code, UWC_ASK_CALL_POPS, &at, pops_by_alignment) >
				  at.arch->word_size;
		}
	}
	return strays < 2 || strays * CALLS_PER_STRAY < calls;
}

struct uwc_pops uwc_code_call_pops(struct uwc_code *code, const struct uwc_pc *after,
				   const struct uwc_insn *call)
{
	int32_t pops = pops_by_callee(code, after, call);

	if (pops == POPS_NO_RETURN)
		return (struct uwc_pops){ 0, 0 };
	if (pops != POPS_UNSEEN)
		return (struct uwc_pops){ pops, pops };
	pops = remembered(code, UWC_ASK_CALL_POPS, after, pops_by_alignment);
	if (pops == POPS_UNSEEN)
		return (struct uwc_pops){ 0, after->arch->word_size };

	struct uwc_pc span = uwc_pc_at(after, after->vaddr - after->vaddr % SPAN_BYTES);

	/* Struct results are common, and functions that pop all their arguments are rare. */
	if (pops == after->arch->word_size &&
	    remembered(code, UWC_ASK_KEEPS_ALIGNMENT, &span, keeps_alignment))
		return (struct uwc_pops){ pops, 0 };
	return (struct uwc_pops){ 0, pops };
}
