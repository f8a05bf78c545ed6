/* SPDX-License-Identifier: MIT */
/* The rule at an instruction, from what the code does between there and its return. */
#include "code/readings.h"

#define PAST_JUMPS_BUDGET 2000
/* After a first reading, rivals are sought only nearby. */
#define RIVAL_BUDGET 300
#define MAX_STUB_INSNS 6
#define MAX_PROBE_LOOP_BYTES 24

enum marks {
	MARK_GUESSED = 1 << 0, /* the path went on after an unknown jump */
	MARK_SEAM = 1 << 1,    /* `sp_at_call` is from a call that padding follows */
	MARK_POPPED = 1 << 2   /* it has taken down a frame since its last call */
};

struct forward {
	struct uwc_search *search;
	struct uwc_readings *readings;
	const struct uwc_place *place;
	struct uwc_bounds bounds;
	bool has_bounds;
	bool past_jumps;
};

static bool has_live_root(const struct uwc_arch *arch, const struct uwc_value *value)
{
	return (value->kind == UWC_VALUE_REG || value->kind == UWC_VALUE_LOADED) &&
	       value->root < arch->reg_count && uwc_is_frame_offset(value->offset);
}

/* The distance from the CFA to the word that a value was loaded from, if it is fixed. */
static bool offset_from_cfa(const struct uwc_value *value, const struct uwc_value *cfa,
			    int32_t *offset)
{
	unsigned cfa_depth = cfa->kind == UWC_VALUE_LOADED ? cfa->depth : 0;

	if (value->kind != UWC_VALUE_LOADED || value->root != cfa->root || value->offset != 0 ||
	    value->depth != cfa_depth + 1 || (cfa_depth && value->at[0] != cfa->at[0]))
		return false;
	*offset = (int32_t)(value->at[cfa_depth] - cfa->offset);
	return true;
}

static struct uwc_location locate(const struct uwc_arch *arch, const struct uwc_value *value,
				  const struct uwc_value *cfa)
{
	int32_t offset;

	if (!has_live_root(arch, value))
		return (struct uwc_location){ .where = UWC_UNDEFINED };
	if (value->kind == UWC_VALUE_REG)
		return uwc_is_reg(value->root, (int32_t)value->offset);
	if (offset_from_cfa(value, cfa, &offset))
		return uwc_at_cfa(offset);
	if (value->depth == 1 && value->offset == 0)
		return uwc_at_reg(value->root, value->at[0]);
	return (struct uwc_location){ .where = UWC_UNDEFINED };
}

static bool is_plausible(const struct uwc_arch *arch, const struct uwc_value *cfa,
			 const struct uwc_value *ra, struct uwc_location where)
{
	if (uwc_value_is_reg(cfa, arch->sp) && cfa->offset < 0)
		return false;
	if (ra->kind == UWC_VALUE_LOADED && ra->root == arch->sp && ra->at[0] < 0 && ra->depth == 1)
		return false;
	switch (where.where) {
	case UWC_AT_CFA:
		return where.offset < 0;
	case UWC_AT_REG:
		/* A frame that also holds the caller's sp. */
		return arch->link != UWC_NO_REG && cfa->kind == UWC_VALUE_LOADED &&
		       cfa->root == where.base &&
		       (cfa->root == arch->sp || (arch->callee_saved & UWC_BIT(cfa->root)));
	case UWC_IS_REG:
		return where.offset == 0 && where.base != arch->sp;
	default:
		return false;
	}
}

/* The rule that leads to a caller with this sp and pc, and the machine's other registers. */
static bool make_rule(const struct uwc_search *search, const struct uwc_value *cfa,
		      const struct uwc_value *ra, struct uwc_rule *rule)
{
	const struct uwc_arch *arch = search->program.arch;

	if (!has_live_root(arch, cfa) || (cfa->kind == UWC_VALUE_LOADED && cfa->depth != 1))
		return false;
	uwc_rule_init(rule, uwc_is_reg(cfa->root, (int32_t)cfa->offset), locate(arch, ra, cfa));
	if (!is_plausible(arch, cfa, ra, rule->ra))
		return false;
	if (cfa->kind == UWC_VALUE_LOADED)
		uwc_rule_load_cfa(rule, cfa->root, cfa->at[0], (int32_t)cfa->offset);
	for (uint8_t reg = 0; reg < arch->reg_count; reg++) {
		const struct uwc_value *value = &search->path.machine.regs[reg];

		if ((arch->callee_saved & UWC_BIT(reg)) && reg != arch->sp && reg != arch->link &&
		    !uwc_value_is_initial(value, reg))
			uwc_rule_restore(rule, reg, locate(arch, value, cfa));
	}
	return true;
}

/* The rule if the path has come to the start of another function, which returns in its place. */
static bool make_tail_rule(struct uwc_search *search, struct uwc_rule *rule)
{
	static const struct uwc_op pop[] = {
		{ .kind = UWC_OP_LOAD, .reg = UWC_REG_TEMP, .index = UWC_NO_REG },
	};
	const struct uwc_arch *arch = search->program.arch;
	struct uwc_value cfa = *uwc_search_reg(search, arch->sp);
	struct uwc_insn load = { .op_count = 1, .ops = { pop[0] } };

	if (arch->link != UWC_NO_REG)
		return make_rule(search, &cfa, uwc_search_reg(search, arch->link), rule);
	load.ops[0].base = arch->sp;
	load.ops[0].width = arch->word_size;
	uwc_machine_run(&search->path.machine, &search->program, &load);
	if (!uwc_is_frame_offset(cfa.offset))
		return false;
	cfa.offset += arch->call_push;
	return make_rule(search, &cfa, uwc_search_reg(search, UWC_REG_TEMP), rule);
}

static bool make_return_rule(struct uwc_search *search, struct uwc_rule *rule)
{
	const struct uwc_arch *arch = search->program.arch;
	const struct uwc_value *ra = uwc_search_reg(search, UWC_REG_TARGET);
	struct uwc_value cfa = *uwc_search_reg(search, arch->sp);

	/* A callee that drops a varying number of arguments still has its frame record. */
	if (arch->call_push && cfa.root != arch->fp && ra->kind == UWC_VALUE_LOADED &&
	    ra->depth == 1 && ra->root == arch->fp && ra->at[0] == arch->word_size)
		cfa = (struct uwc_value){ .kind = UWC_VALUE_REG,
					  .root = arch->fp,
					  .offset = ra->at[0] + arch->call_push };
	return make_rule(search, &cfa, ra, rule);
}

/*
 * A function that follows a call which did not return finds sp as it was at that call, and takes
 * it for its own entry. Real calls are made with a frame, and mostly with sp aligned.
 */
static bool judge_calls(const struct forward *forward, const struct uwc_rule *rule,
			enum uwc_trust *trust)
{
	const struct uwc_arch *arch = forward->place->arch;
	const struct uwc_path *path = &forward->search->path;
	int64_t depth = rule->cfa.offset - path->sp_at_call.offset;

	if (rule->cfa.where != UWC_IS_REG || !uwc_value_is_reg(&path->sp_at_call, rule->cfa.base))
		return true;
	if (depth < arch->call_push || (depth == arch->call_push && (path->marks & MARK_SEAM)))
		return false;
	if (depth % arch->stack_align != 0 && arch->call_push && *trust > UWC_TRUST_DOUBTFUL)
		*trust = UWC_TRUST_DOUBTFUL;
	return true;
}

static void offer(struct forward *forward, const struct uwc_rule *rule, enum uwc_trust trust)
{
	struct uwc_search *search = forward->search;

	if (search->path.marks & MARK_GUESSED)
		trust = UWC_TRUST_GUESS +
			(search->path.marks & MARK_POPPED && trust == UWC_TRUST_SURE);
	if (!judge_calls(forward, rule, &trust))
		return;
	uwc_readings_add(forward->readings, rule, trust, 0);
	if (trust == UWC_TRUST_SURE && !forward->readings->exhaustive)
		search->budget = 0;
	else if (trust != UWC_TRUST_GUESS && search->budget > RIVAL_BUDGET)
		search->budget = RIVAL_BUDGET;
}

/* Whether the target of a jump is a return address: the link register's, or one just popped. */
static bool jumps_back(struct uwc_search *search)
{
	const struct uwc_arch *arch = search->program.arch;
	const struct uwc_value *target = uwc_search_reg(search, UWC_REG_TARGET);
	int32_t offset;

	if (arch->link != UWC_NO_REG && uwc_value_is_initial(target, arch->link))
		return true;
	if (!offset_from_cfa(target, uwc_search_reg(search, arch->sp), &offset))
		return false;
	if (arch->link == UWC_NO_REG)
		return offset == -arch->call_push;
	return offset < 0 && uwc_search_reg(search, arch->link)->kind != UWC_VALUE_LOADED;
}

/* A path that begins inside a PLT stub has not seen the slot's address being made. */
static bool is_stub_jump(struct uwc_search *search)
{
	struct uwc_place jump = uwc_search_place(search);
	struct uwc_range stub;

	jump.vaddr = search->insn_vaddr;
	return search->path.steps <= MAX_STUB_INSNS &&
	       uwc_code_stub(search->program.code, &jump, &stub);
}

static void leave(struct forward *forward)
{
	struct uwc_search *search = forward->search;
	bool popped = search->path.marks & MARK_POPPED;
	bool bound = uwc_search_binding(search) || is_stub_jump(search);
	struct uwc_place next = uwc_search_place(search);
	struct uwc_path *past;
	struct uwc_rule rule;

	if (jumps_back(search)) {
		if (make_return_rule(search, &rule))
			offer(forward, &rule, UWC_TRUST_DOUBTFUL + (search->path.calls == 0));
		return;
	}
	if (make_tail_rule(search, &rule))
		offer(forward, &rule, bound || popped ? UWC_TRUST_SURE : UWC_TRUST_GUESS);
	/* What follows the jump of a switch is one of its cases. */
	if (forward->past_jumps && !bound && !popped &&
	    (past = uwc_search_branch(search, uwc_place_pointer(&next))) != NULL)
		past->marks |= MARK_GUESSED;
}

/* The path is at a return address. Ends it there if no frame can come back to it. */
static void cross_call(struct forward *forward, bool returns)
{
	struct uwc_search *search = forward->search;
	struct uwc_path *path = &search->path;
	struct uwc_place next = uwc_search_place(search);
	const struct uwc_value *sp = uwc_search_reg(search, next.arch->sp);
	struct uwc_insn insn;

	if (!forward->has_bounds)
		forward->bounds = uwc_code_bounds(search->program.code, forward->place);
	forward->has_bounds = true;
	if (!returns || next.vaddr == forward->bounds.range.end || uwc_search_at_seam(search) ||
	    !uwc_code_decode(search->program.code, &next, &insn)) {
		uwc_search_drop(search);
		return;
	}
	path->marks &= ~MARK_POPPED;
	/* The call with the least frame under it tells the most. */
	if (uwc_value_is_reg(&path->sp_at_call, sp->root) && path->sp_at_call.offset > sp->offset)
		return;
	path->sp_at_call = *sp;
	path->marks &= ~MARK_SEAM;
	if (insn.flags & (UWC_INSN_PADDING | UWC_INSN_ENTRY))
		path->marks |= MARK_SEAM;
}

/* Runs one instruction, and notes whether it takes a frame down or builds one. */
static enum uwc_event step(struct uwc_search *search)
{
	const struct uwc_value *sp = uwc_search_reg(search, search->program.arch->sp);
	struct uwc_value before = *sp;
	enum uwc_event event = uwc_search_step(search);
	bool same_root = sp->kind == before.kind && sp->root == before.root;
	bool restores = false;

	if (same_root && sp->offset == before.offset)
		return event;
	/* A thunk's return is a jump, and undoes only the thunk's own call. */
	if (event == UWC_EVENT_LEAVE || search->insn.flow == UWC_FLOW_CALL)
		return event;
	/* Dropping a call's arguments also raises sp, but never just before a jump. */
	restores = same_root ? sp->offset > before.offset : sp->root < UWC_INSN_REGS;
	search->path.marks = (search->path.marks & ~MARK_POPPED) | (restores ? MARK_POPPED : 0);
	return event;
}

static void start_after_call(struct forward *forward)
{
	struct uwc_search *search = forward->search;
	bool returns = true;

	if (uwc_code_call_before(search->program.code, forward->place, 0, &search->insn)) {
		uwc_machine_run(&search->path.machine, &search->program, &search->insn);
		returns = uwc_search_call_returns(search);
	}
	uwc_machine_after_call(&search->path.machine, forward->place->arch);
	search->path.calls = 1;
	cross_call(forward, returns);
}

/* At the branch of a loop that probes the stack, only another round shows where sp ends up. */
static void start_in_loop(struct uwc_search *search)
{
	struct uwc_place place = uwc_search_place(search);
	struct uwc_insn insn;

	if (uwc_code_decode(search->program.code, &place, &insn) && insn.flow == UWC_FLOW_JUMP &&
	    insn.flags == UWC_INSN_CONDITIONAL && insn.condition == UWC_IF_NOT_EQUAL &&
	    place.vaddr - insn.target <= MAX_PROBE_LOOP_BYTES) {
		search->path.vaddr = insn.target;
		search->path.state = insn.target_state;
	}
}

static void read_forward(struct uwc_code *code, uint32_t budget, struct forward *forward)
{
	struct uwc_search *search =
		uwc_search_start(code, UWC_SEARCH_FRAME, forward->place, budget);
	struct uwc_rule rule;

	if (!search)
		return;
	forward->search = search;
	if (forward->place->is_return)
		start_after_call(forward);
	else
		start_in_loop(search);
	while (uwc_search_next(search)) {
		enum uwc_event event;

		if (search->insn.flags & UWC_INSN_CONDITIONAL &&
		    search->insn.flow == UWC_FLOW_JUMP && !(search->insn.flags & UWC_INSN_INDIRECT))
			search->path.marks &= ~MARK_POPPED;
		event = step(search);
		if (event == UWC_EVENT_CALL) {
			cross_call(forward, uwc_search_call_returns(search));
			uwc_search_defer_if_unpopped(search);
		} else if (event == UWC_EVENT_LEAVE) {
			leave(forward);
		} else if (event == UWC_EVENT_RETURN && make_return_rule(search, &rule)) {
			offer(forward, &rule, UWC_TRUST_SURE);
		}
	}
}

void uwc_read_forward(struct uwc_code *code, const struct uwc_place *place, uint32_t budget,
		      struct uwc_readings *readings)
{
	read_forward(code, budget, &(struct forward){ .place = place, .readings = readings });
}

void uwc_read_past_jumps(struct uwc_code *code, const struct uwc_place *place,
			 struct uwc_readings *readings)
{
	read_forward(code, PAST_JUMPS_BUDGET,
		     &(struct forward){ .place = place, .readings = readings, .past_jumps = true });
}

/* Whether a table has a function start at a place, with no frame: the cold part of one has. */
static bool starts_without_frame(struct uwc_code *code, const struct uwc_place *place)
{
	const struct uwc_arch *arch = place->arch;
	struct uwc_row row;

	return uwc_module_rule(code->account, place->module, place->vaddr, &row) &&
	       row.function.start == place->vaddr && !row.rule.flags &&
	       uwc_same_location(row.rule.cfa, uwc_is_reg(arch->sp, arch->call_push)) &&
	       uwc_same_location(row.rule.ra, uwc_at_cfa(-arch->call_push));
}

/* Runs a jump. A switch may look like a tail call, so only one to a known function counts. */
static bool jumps_to_function(struct uwc_search *search, const struct uwc_place *from)
{
	struct uwc_place target;
	struct uwc_range stub;

	if (search->insn.flags & UWC_INSN_INDIRECT)
		return step(search) == UWC_EVENT_LEAVE && uwc_search_binding(search);
	step(search);
	target = uwc_search_place(search);
	if (uwc_range_has(uwc_code_bounds(search->program.code, from).range, target.vaddr))
		return false;
	return starts_without_frame(search->program.code, &target) ||
	       (uwc_code_stub(search->program.code, &target, &stub) && stub.start == target.vaddr);
}

bool uwc_read_epilogue(struct uwc_code *code, const struct uwc_place *place, uint32_t budget,
		       struct uwc_rule *rule)
{
	struct uwc_search *search = uwc_search_start(code, UWC_SEARCH_FRAME, place, budget);

	while (search && uwc_search_next(search)) {
		if (search->insn.flags & UWC_INSN_CONDITIONAL)
			return false;
		if (search->insn.flow == UWC_FLOW_RETURN)
			return step(search) == UWC_EVENT_RETURN && make_return_rule(search, rule);
		if (search->insn.flow == UWC_FLOW_JUMP)
			return jumps_to_function(search, place) && make_tail_rule(search, rule);
		if (search->insn.flow != UWC_FLOW_NEXT)
			return false;
		step(search);
	}
	return false;
}
