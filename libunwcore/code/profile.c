/* SPDX-License-Identifier: MIT */
/* The rule at every instruction of a function, worked out once from its start. */
#include "code/profile.h"

#include <stdlib.h>

#include "base/array.h"

#define PROFILE_BUDGET 100000
/* Code without a frame is followed only this far, since the start may be inside a function. */
#define MAX_FRAMELESS_STEPS 128
#define MAX_FRAMELESS_BUDGET 600
#define MAX_CASES_BYTES (64 * 1024)
#define MAX_RULE_BYTES (64 * 1024)

/* A path's marks hold these, and above them one more than the offset of its rule. */
enum marks {
	MARK_GUESSED = 1 << 0,	  /* it went on after an unknown jump */
	MARK_MISALIGNED = 1 << 1, /* it made a call from less than a whole frame */
	MARK_FRAMED = 1 << 2,	  /* it has had a frame */
	MARK_IN_BODY = 1 << 3,	  /* since then it has passed a call or a branch */
	MARK_BITS = 4
};

struct run {
	uint64_t start;
	uint32_t size;
	uint32_t marks;
};

struct uwc_profile {
	uint64_t start;
	uint32_t cost;
	uint32_t run_count;
	bool returns;	   /* as a function would */
	bool has_prologue; /* it builds a frame that is fit for calls */
	bool inherits;	   /* it uses registers or stack that only a prologue can have set up */
	bool overruns;	   /* it takes down a frame that it did not build */
	const char *rules;
	struct run runs[];
};

/* A rule, after the registers whose change would change it. */
struct watched_rule {
	uint64_t regs;
	struct uwc_rule rule;
};

struct builder {
	struct uwc_search *search;
	struct uwc_profile *profile; /* without runs */
	struct run *runs;
	size_t run_count;
	size_t run_capacity;
	char *rules;
	size_t rule_bytes;
	size_t rule_capacity;
	uint8_t anchor;	  /* the register that rules are to be based on, or UWC_NO_REG */
	uint8_t restorer; /* the register that keeps the frame's place while sp moves, if any */
	bool grows;	  /* the frame's size may depend on the path */
	bool failed;
	bool has_dispatch;
	/* Just past the last jump, within the frame, to an unknown place. */
	struct uwc_path dispatch;
};

static size_t watched_size(const struct watched_rule *watched)
{
	return offsetof(struct watched_rule, rule) + uwc_rule_size(&watched->rule);
}

static const struct watched_rule *rule_of(const char *rules, uint32_t marks)
{
	return marks >> MARK_BITS ? (const struct watched_rule *)(rules + (marks >> MARK_BITS) - 1)
				  : NULL;
}

static uint64_t base_of(struct uwc_location location)
{
	return location.where == UWC_IS_REG || location.where == UWC_AT_REG ||
			       location.where == UWC_EXPR_OP
		       ? UWC_BIT(location.base)
		       : 0;
}

static uint64_t regs_behind(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	uint64_t unsaved = arch->callee_saved;
	uint64_t bases =
		UWC_BIT(arch->sp) | UWC_BIT(arch->fp) | base_of(rule->cfa) | base_of(rule->ra);

	for (size_t i = 0; i < rule->slot_count; i++) {
		if (rule->slots[i].where != UWC_EXPR_OP)
			unsaved &= ~UWC_BIT(rule->slots[i].reg);
		bases |= base_of(rule->slots[i]);
	}
	return unsaved | bases;
}

/* One more than the offset of the path's rule among those kept, or 0 if it has none. */
static uint32_t keep_rule(struct builder *builder)
{
	const struct uwc_arch *arch = builder->search->program.arch;
	struct watched_rule fresh;
	size_t at = 0;
	size_t size;

	if (!uwc_entry_rule(arch, &builder->search->path.machine, builder->anchor, &fresh.rule))
		return 0;
	fresh.regs = regs_behind(arch, &fresh.rule);
	if (builder->anchor != UWC_NO_REG)
		fresh.regs |= UWC_BIT(builder->anchor);
	if (fresh.rule.cfa.where == UWC_IS_REG && builder->restorer == UWC_NO_REG &&
	    (arch->callee_saved & UWC_BIT(fresh.rule.cfa.base)) && fresh.rule.cfa.base != arch->sp)
		builder->restorer = fresh.rule.cfa.base;
	size = watched_size(&fresh);
	while (at < builder->rule_bytes) {
		size_t kept_size = watched_size((const struct watched_rule *)(builder->rules + at));

		if (kept_size == size && !memcmp(builder->rules + at, &fresh, size))
			return at + 1;
		at += kept_size;
	}
	if (at + size > MAX_RULE_BYTES)
		return 0;
	if (!UWC_RESERVE(builder->rules, builder->rule_capacity, at + size) || !builder->rules) {
		builder->failed = true;
		return 0;
	}
	memcpy(builder->rules + at, &fresh, size);
	builder->rule_bytes += size;
	return at + 1;
}

static bool touches(const struct uwc_insn *insn, uint64_t regs)
{
	for (unsigned i = 0; i < insn->op_count; i++)
		if (insn->ops[i].reg < UWC_MAX_REGS && (regs & UWC_BIT(insn->ops[i].reg)))
			return true;
	return insn->flow == UWC_FLOW_CALL || (insn->clobbers & regs);
}

static void add_run(struct builder *builder, struct run run)
{
	size_t count = builder->run_count;

	if (!UWC_RESERVE(builder->runs, builder->run_capacity, count + 1) || !builder->runs)
		builder->failed = true;
	else if (count > 0 && builder->runs[count - 1].marks == run.marks &&
		 builder->runs[count - 1].start + builder->runs[count - 1].size == run.start)
		builder->runs[count - 1].size += run.size;
	else
		builder->runs[builder->run_count++] = run;
}

/* Notes the rule before the instruction, and forgets it if the instruction may change it. */
static void record(struct builder *builder)
{
	struct uwc_search *search = builder->search;
	struct uwc_path *path = &search->path;
	const struct watched_rule *watched;

	if (!(path->marks >> MARK_BITS))
		path->marks |= keep_rule(builder) << MARK_BITS;
	watched = rule_of(builder->rules, path->marks);
	if (!watched)
		return;
	if (!search->revisits)
		add_run(builder, (struct run){ path->vaddr, search->insn.length, path->marks });
	if (touches(&search->insn, watched->regs))
		path->marks &= UWC_BIT(MARK_BITS) - 1;
}

/* Whether a call finds the frame that a whole prologue would have built. */
static bool calls_from_frame(struct uwc_search *search)
{
	const struct uwc_arch *arch = search->program.arch;
	const struct uwc_value *sp = uwc_search_reg(search, arch->sp);

	if (arch->link != UWC_NO_REG)
		return uwc_machine_saved(&search->path.machine, arch->link);
	return !uwc_value_is_reg(sp, arch->sp) ||
	       uwc_has_frame_record(arch, &search->path.machine) ||
	       (sp->offset - arch->call_push) % arch->stack_align == 0;
}

static void cross_call(struct builder *builder, bool frameless)
{
	struct uwc_search *search = builder->search;

	builder->profile->inherits |= frameless;
	if (!calls_from_frame(search))
		search->path.marks |= MARK_MISALIGNED;
	else if (!(search->path.marks & (MARK_MISALIGNED | MARK_GUESSED)))
		builder->profile->has_prologue = true;
	if (frameless || !uwc_search_call_returns(search) || uwc_search_at_seam(search))
		uwc_search_drop(search);
	uwc_search_defer_if_unpopped(search);
}

static void leave(struct builder *builder, bool frameless)
{
	struct uwc_search *search = builder->search;
	struct uwc_place next = uwc_search_place(search);
	struct uwc_path *past;

	/* What follows the jump of a switch is one of its cases. */
	if (frameless || uwc_search_binding(search))
		return;
	if ((past = uwc_search_branch(search, uwc_place_pointer(&next))) != NULL)
		past->marks |= MARK_GUESSED;
	if (!(search->path.marks & MARK_GUESSED) &&
	    (!builder->has_dispatch || search->path.vaddr > builder->dispatch.vaddr)) {
		builder->has_dispatch = true;
		builder->dispatch = search->path;
	}
}

static bool uses_inherited(struct uwc_search *search)
{
	const struct uwc_arch *arch = search->program.arch;

	for (unsigned i = 0; i < search->insn.op_count; i++) {
		const struct uwc_op *op = &search->insn.ops[i];
		const struct uwc_value *base =
			op->base < UWC_MAX_REGS ? uwc_search_reg(search, op->base) : NULL;

		if (!base || base->kind != UWC_VALUE_REG || base->root >= UWC_MAX_REGS)
			continue;
		if (base->root == arch->sp
			    ? op->kind == UWC_OP_STORE && !(search->path.marks & MARK_FRAMED) &&
				      op->imm >= 0 && op->base == arch->sp &&
				      i + 1 == search->insn.op_count
			    : (op->kind == UWC_OP_LOAD || op->kind == UWC_OP_STORE) &&
				      base->root != arch->link &&
				      (arch->callee_saved & UWC_BIT(base->root)))
			return true;
	}
	return false;
}

/* Notes what the instruction just run shows of a frame whose size is not fixed. */
static void watch_sp(struct builder *builder, const struct uwc_value *before)
{
	struct uwc_search *search = builder->search;
	const struct uwc_arch *arch = search->program.arch;
	const struct uwc_value *sp = uwc_search_reg(search, arch->sp);
	uint8_t base = search->insn.op_count ? search->insn.ops[0].base : UWC_NO_REG;

	if (sp->root != before->root || sp->offset < before->offset)
		builder->grows |= sp->root != before->root || (search->path.marks & MARK_IN_BODY) ||
				  (search->insn.flags & UWC_INSN_CONDITIONAL);
	else if (sp->offset > before->offset && base < UWC_MAX_REGS && base != arch->sp &&
		 (arch->callee_saved & UWC_BIT(base)) && builder->restorer == UWC_NO_REG)
		builder->restorer = base;
	if ((search->path.marks & MARK_FRAMED) && search->insn.flow != UWC_FLOW_NEXT) {
		search->path.marks |= MARK_IN_BODY;
		if (search->waiting_count > 0 && search->insn.flags & UWC_INSN_CONDITIONAL &&
		    (search->waiting[search->waiting_count - 1].marks & MARK_FRAMED))
			search->waiting[search->waiting_count - 1].marks |= MARK_IN_BODY;
	}
}

static void advance(struct builder *builder)
{
	struct uwc_search *search = builder->search;
	const struct uwc_arch *arch = search->program.arch;
	const struct uwc_value *sp = uwc_search_reg(search, arch->sp);
	struct uwc_path *path = &search->path;
	enum uwc_event event = uwc_search_step(search);
	int64_t top = event == UWC_EVENT_RETURN ? arch->call_push : 0;
	bool at_top = uwc_value_is_reg(sp, arch->sp) && sp->offset == top;

	if (uwc_value_is_reg(sp, arch->sp)
		    ? sp->offset > top
		    : sp->kind == UWC_VALUE_REG && sp->root < UWC_INSN_REGS) {
		/* A callee may also drop its arguments as it returns. */
		builder->profile->overruns |= event != UWC_EVENT_RETURN;
		uwc_search_drop(search);
		return;
	}
	if (!at_top)
		path->marks |= MARK_FRAMED;
	if (event == UWC_EVENT_CALL)
		cross_call(builder, at_top);
	else if (event == UWC_EVENT_LEAVE)
		leave(builder, at_top);
	else if (event == UWC_EVENT_RETURN)
		builder->profile->returns |= at_top;
	else if (!(path->marks & MARK_FRAMED) && path->steps > MAX_FRAMELESS_STEPS)
		uwc_search_drop(search);
}

static void follow_paths(struct builder *builder)
{
	struct uwc_search *search = builder->search;
	struct uwc_profile *profile = builder->profile;
	uint32_t frameless_budget = MAX_FRAMELESS_BUDGET;

	while (!builder->failed && uwc_search_next(search)) {
		struct uwc_value sp = *uwc_search_reg(search, search->program.arch->sp);

		if (!(search->path.marks & MARK_FRAMED)) {
			if (frameless_budget == 0) {
				uwc_search_drop(search);
				continue;
			}
			frameless_budget--;
		}
		record(builder);
		profile->inherits |= uses_inherited(search);
		advance(builder);
		watch_sp(builder, &sp);
		if (profile->overruns && search->path.calls == 0 && !profile->returns)
			break;
	}
}

/* The last code nearby that is sure to run in the same frame as the dispatching jump. */
static uint64_t last_in_frame(const struct builder *builder)
{
	const struct uwc_path *dispatch = &builder->dispatch;
	uint64_t last = dispatch->vaddr;

	for (size_t i = 0; i < builder->run_count; i++) {
		const struct run *run = &builder->runs[i];

		if (!(run->marks & MARK_GUESSED) &&
		    run->marks >> MARK_BITS == dispatch->marks >> MARK_BITS &&
		    run->start - dispatch->vaddr < MAX_CASES_BYTES)
			last = UWC_MAX(last, run->start);
	}
	return last;
}

/*
 * Where an interpreter's handlers share one jump, they do not follow it but fill the gaps that the
 * paths have left. Being guesses, they say nothing of the function as a whole.
 */
static void fill_gaps(struct builder *builder)
{
	struct uwc_search *search = builder->search;
	const struct uwc_profile facts = *builder->profile;
	uint64_t last = last_in_frame(builder);
	uint8_t restorer = builder->restorer;
	bool grows = builder->grows;

	for (size_t i = 0; i < builder->run_count && !builder->failed && !search->incomplete;) {
		uint64_t gap = builder->runs[i].start + builder->runs[i].size;

		if (gap <= facts.start || gap >= last || !(builder->runs[i].marks & MARK_FRAMED) ||
		    uwc_search_visited(search, gap)) {
			i++;
			continue;
		}
		search->path = builder->dispatch;
		search->path.vaddr = gap;
		search->path.marks |= MARK_GUESSED;
		search->alive = true;
		follow_paths(builder);
		*builder->profile = facts;
	}
	builder->restorer = restorer;
	builder->grows = grows;
}

static void walk(struct builder *builder)
{
	builder->has_dispatch = false;
	follow_paths(builder);
	if (builder->has_dispatch && !builder->profile->overruns)
		fill_gaps(builder);
	builder->profile->cost += PROFILE_BUDGET - builder->search->budget;
}

static const struct uwc_profile *keep(struct uwc_code *code, const struct uwc_place *start,
				      const struct builder *builder)
{
	bool refuted = builder->profile->overruns && !builder->profile->returns;
	size_t run_count = refuted ? 0 : builder->run_count;
	size_t run_bytes = run_count * sizeof(builder->runs[0]);
	size_t rule_bytes = run_count ? builder->rule_bytes : 0;
	struct uwc_profile *profile;

	if (builder->failed || !uwc_sort_by_key(builder->runs, run_count, sizeof(builder->runs[0])))
		return NULL;
	profile = uwc_memo_add(&code->memo, UWC_ASK_PROFILE, start->module,
			       uwc_place_pointer(start), sizeof(*profile) + run_bytes + rule_bytes);
	if (!profile)
		return NULL;
	*profile = *builder->profile;
	profile->run_count = run_count;
	if (run_count) {
		memcpy(profile->runs, builder->runs, run_bytes);
		profile->rules = memcpy(profile->runs + run_count, builder->rules, rule_bytes);
	}
	return profile;
}

const struct uwc_profile *uwc_code_profile(struct uwc_code *code, const struct uwc_place *start)
{
	const struct uwc_profile *profile = uwc_memo_find(&code->memo, UWC_ASK_PROFILE,
							  start->module, uwc_place_pointer(start));
	struct uwc_profile header = { .start = start->vaddr };
	struct builder builder = { .profile = &header,
				   .anchor = UWC_NO_REG,
				   .restorer = UWC_NO_REG };

	if (profile)
		return profile;
	builder.search = uwc_search_start(code, UWC_SEARCH_FRAME, start, PROFILE_BUDGET);
	if (!builder.search)
		return NULL;
	walk(&builder);
	/* Where paths with different sp meet, only the first is seen, so sp is no base to trust. */
	if (builder.grows && builder.restorer != UWC_NO_REG &&
	    !(start->arch->call_push && builder.restorer == start->arch->fp)) {
		builder.anchor = builder.restorer;
		builder.run_count = builder.rule_bytes = 0;
		uwc_search_start(code, UWC_SEARCH_FRAME, start, PROFILE_BUDGET);
		walk(&builder);
	}
	profile = keep(code, start, &builder);
	free(builder.runs);
	free(builder.rules);
	return profile;
}

bool uwc_profile_is_function(const struct uwc_profile *profile)
{
	return profile->returns && profile->has_prologue && !profile->overruns &&
	       !profile->inherits;
}

uint32_t uwc_profile_cost(const struct uwc_profile *profile)
{
	return profile->cost;
}

static enum uwc_trust trust_of(const struct uwc_profile *profile, uint32_t marks, bool certain,
			       bool has_record)
{
	certain |= profile->returns && !(profile->overruns && profile->inherits) &&
		   (profile->has_prologue || (marks & MARK_FRAMED));
	if (!certain && (profile->inherits || !profile->has_prologue) && !(marks & MARK_FRAMED))
		return UWC_TRUST_GUESS;
	if ((marks & MARK_GUESSED) ||
	    (!certain && ((marks & MARK_MISALIGNED) || !profile->has_prologue ||
			  (profile->inherits && !has_record))))
		return UWC_TRUST_DOUBTFUL;
	return UWC_TRUST_SURE;
}

bool uwc_profile_read(const struct uwc_profile *profile, const struct uwc_place *place,
		      bool certain, struct uwc_reading *reading)
{
	uint64_t vaddr = uwc_place_inside(place);
	size_t before =
		uwc_count_up_to(profile->runs, profile->run_count, sizeof(profile->runs[0]), vaddr);
	const struct run *run = before ? &profile->runs[before - 1] : NULL;
	const struct uwc_rule *rule;

	if (!run || vaddr - run->start >= run->size)
		return false;
	rule = &rule_of(profile->rules, run->marks)->rule;
	if (place->is_return && rule->ra.where == UWC_IS_REG && rule->ra.base == place->arch->link)
		return false;
	memcpy(&reading->rule, rule, uwc_rule_size(rule));
	reading->function = profile->start;
	reading->trust = trust_of(profile, run->marks, certain, rule->cfa.base == place->arch->fp);
	if (place->is_return && !certain && !(run->marks & MARK_FRAMED))
		reading->trust = UWC_TRUST_GUESS;
	return true;
}
