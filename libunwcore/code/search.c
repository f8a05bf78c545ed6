/* SPDX-License-Identifier: MIT */
/* A depth-first walk over the paths from an instruction. */
#include "code/search.h"

#include <stdlib.h>

#include "base/array.h"

#define MAX_WAITING 512
#define MAX_THUNK_BYTES 16
#define VISIT_SLOTS 8192
#define MAX_VISITS (VISIT_SLOTS * 3 / 4)
#define MAX_UNBOUNDED_ENTRIES 512
/* A table without a bound is taken to end at the first target that lies this far from its jump. */
#define MAX_CASE_DISTANCE (256 * 1024)

/* The instructions visited among 64 addresses. */
struct uwc_visits {
	uint64_t key;
	uint64_t bits;
	uint32_t generation;
};

static struct uwc_visits *find_visits(struct uwc_search *search, uint64_t vaddr)
{
	uint64_t key = vaddr / 64;

	for (size_t slot = key * 3;; slot++) {
		struct uwc_visits *visits = &search->visits[slot % VISIT_SLOTS];

		if (visits->generation != search->generation || visits->key == key)
			return visits;
	}
}

bool uwc_search_visited(struct uwc_search *search, uint64_t vaddr)
{
	const struct uwc_visits *visits = find_visits(search, vaddr);

	return visits->generation == search->generation && (visits->bits & UWC_BIT(vaddr % 64));
}

/* False if the instruction was visited before. */
static bool visit(struct uwc_search *search, uint64_t vaddr)
{
	struct uwc_visits *visits = find_visits(search, vaddr);

	if (visits->generation != search->generation) {
		if (search->visit_count == MAX_VISITS) {
			search->incomplete = true;
			return false;
		}
		search->visit_count++;
		*visits =
			(struct uwc_visits){ .key = vaddr / 64, .generation = search->generation };
	}
	if (visits->bits & UWC_BIT(vaddr % 64))
		return false;
	visits->bits |= UWC_BIT(vaddr % 64);
	return true;
}

void uwc_search_free(struct uwc_search *search)
{
	if (!search)
		return;
	free(search->waiting);
	free(search->visits);
	free(search);
}

static struct uwc_search *new_search(void)
{
	struct uwc_search *search = calloc(1, sizeof(*search));

	if (search)
		search->visits = calloc(VISIT_SLOTS, sizeof(search->visits[0]));
	if (search && search->visits)
		return search;
	free(search);
	return NULL;
}

struct uwc_search *uwc_search_start(struct uwc_code *code, enum uwc_search_use use,
				    const struct uwc_place *from, uint32_t budget)
{
	struct uwc_search *search = code->searches[use];

	if (!search)
		search = code->searches[use] = new_search();
	uwc_allocated(code->account, search);
	if (!search)
		return NULL;
	if (++search->generation == 0) {
		memset(search->visits, 0, VISIT_SLOTS * sizeof(search->visits[0]));
		search->generation = 1;
	}
	search->program = (struct uwc_program){ code, from->arch, from->module };
	search->budget = budget;
	search->alive = true;
	search->incomplete = false;
	search->pushed_for_call = false;
	search->waiting_count = 0;
	search->visit_count = 0;
	memset(&search->path, 0, offsetof(struct uwc_path, machine));
	search->path.vaddr = from->vaddr;
	search->path.state = from->state;
	search->path.jumps_by_return = UWC_NO_REG;
	uwc_machine_start(&search->path.machine);
	return search;
}

static void copy_path(struct uwc_path *to, const struct uwc_path *from)
{
	memmove(to, from,
		offsetof(struct uwc_path, machine.stores) +
			from->machine.store_count * sizeof(from->machine.stores[0]));
}

static void go_to(const struct uwc_search *search, struct uwc_path *path, uint64_t pointer)
{
	uint64_t mode_mask = search->program.arch->mode_mask;

	path->vaddr = pointer & ~mode_mask;
	path->state = pointer & mode_mask;
	path->assumed = 0;
}

/* Drops the waiting paths that others have overtaken. */
static void prune_waiting(struct uwc_search *search)
{
	size_t kept = 0;

	for (size_t i = 0; i < search->waiting_count; i++) {
		const struct uwc_path *path = &search->waiting[i];

		if (path->in_table || path->runs || !uwc_search_visited(search, path->vaddr)) {
			if (kept != i)
				copy_path(&search->waiting[kept], path);
			kept++;
		}
	}
	search->waiting_count = kept;
}

static struct uwc_path *fork_path(struct uwc_search *search)
{
	struct uwc_path *path;

	if (search->waiting_count == MAX_WAITING && !search->incomplete)
		prune_waiting(search);
	if (search->waiting_count == MAX_WAITING ||
	    !UWC_RESERVE(search->waiting, search->waiting_capacity, search->waiting_count + 1)) {
		search->incomplete = true;
		return NULL;
	}
	path = &search->waiting[search->waiting_count++];
	copy_path(path, &search->path);
	return path;
}

struct uwc_path *uwc_search_branch(struct uwc_search *search, uint64_t pointer)
{
	struct uwc_path *path = NULL;

	if (!uwc_search_visited(search, pointer & ~(uint64_t)search->program.arch->mode_mask))
		path = fork_path(search);
	if (path)
		go_to(search, path, pointer);
	return path;
}

bool uwc_search_table_target(struct uwc_search *search, struct uwc_path *path, uint64_t *pointer)
{
	const struct uwc_value *table = &path->machine.regs[UWC_REG_TARGET];
	uint32_t index = path->next_entry++;
	uint64_t distance;

	if (index >= (table->count ? table->count : MAX_UNBOUNDED_ENTRIES) ||
	    (table->kind == UWC_VALUE_ENTRY &&
	     table->vaddr + (uint64_t)index * table->width >= path->table_end) ||
	    !uwc_value_pick(&search->program, table, index, pointer))
		return false;
	distance = *pointer > path->vaddr ? *pointer - path->vaddr : path->vaddr - *pointer;
	if ((!table->count && distance > MAX_CASE_DISTANCE) ||
	    !uwc_code_executable(search->program.code, search->program.module, *pointer))
		return false;
	/* A table among the instructions ends where a case begins. */
	if (table->kind == UWC_VALUE_ENTRY && *pointer > table->vaddr)
		path->table_end = UWC_MIN(path->table_end, *pointer & ~UINT64_C(1));
	return true;
}

/* Takes up the newest waiting path. It may turn out to have nowhere to go. */
static void resume(struct uwc_search *search)
{
	struct uwc_path *path = &search->waiting[search->waiting_count - 1];
	uint64_t pointer;

	if (!path->in_table) {
		search->waiting_count--;
		search->alive = path->runs || !uwc_search_visited(search, path->vaddr);
		if (search->alive)
			copy_path(&search->path, path);
	} else if (!uwc_search_table_target(search, path, &pointer)) {
		search->waiting_count--;
	} else if (!uwc_search_visited(search,
				       pointer & ~(uint64_t)search->program.arch->mode_mask)) {
		copy_path(&search->path, path);
		search->path.in_table = false;
		go_to(search, &search->path, pointer);
		search->alive = true;
	}
}

static bool decode(struct uwc_code *code, const struct uwc_place *place, struct uwc_insn *insn)
{
	if (place->module && uwc_decoded_find(&code->decoded, place, insn))
		return true;
	if (!uwc_code_decode(code, place, insn))
		return false;
	uwc_decoded_add(&code->decoded, place, insn);
	return true;
}

bool uwc_search_next(struct uwc_search *search)
{
	struct uwc_path *path = &search->path;

	while (search->alive || search->waiting_count > 0) {
		struct uwc_place place = uwc_search_place(search);

		if (search->budget == 0) {
			search->incomplete = true;
			return false;
		}
		search->budget--;
		if (!search->alive) {
			resume(search);
			continue;
		}
		/* Both sides of a condition pass over the same instructions. */
		search->revisits = !visit(search, path->vaddr);
		search->alive = (!search->revisits || path->runs || path->assumed) &&
				decode(search->program.code, &place, &search->insn);
		search->insn_vaddr = path->vaddr;
		if (search->alive)
			return true;
	}
	return false;
}

static bool writes(const struct uwc_insn *insn, uint8_t reg)
{
	for (unsigned i = 0; i < insn->op_count; i++)
		if (insn->ops[i].reg == reg && insn->ops[i].kind != UWC_OP_STORE)
			return true;
	return reg != UWC_NO_REG && (insn->clobbers & UWC_BIT(reg));
}

/* A conditional instruction that leaves the frame alone needs no path of its own. */
static void blur(struct uwc_search *search)
{
	struct uwc_insn *insn = &search->insn;

	for (unsigned i = 0; i < insn->op_count; i++)
		if (insn->ops[i].kind != UWC_OP_STORE && insn->ops[i].reg != UWC_NO_REG)
			insn->clobbers |= UWC_BIT(insn->ops[i].reg);
	insn->op_count = 0;
	uwc_machine_run(&search->path.machine, &search->program, insn);
}

/* Whether this path runs a conditional instruction. If either may be, another path will. */
static bool decide(struct uwc_search *search)
{
	const struct uwc_arch *arch = search->program.arch;
	const struct uwc_insn *insn = &search->insn;
	struct uwc_path *path = &search->path;
	bool moves_sp = writes(insn, arch->sp) && insn->flow == UWC_FLOW_NEXT;
	struct uwc_path *other;

	if (path->runs || (insn->condition && (path->assumed | 1) == (insn->condition | 1)))
		return path->runs || path->assumed == insn->condition;
	if (insn->flow == UWC_FLOW_NEXT && !moves_sp) {
		blur(search);
		return false;
	}
	if (insn->flow == UWC_FLOW_JUMP && !(insn->flags & UWC_INSN_INDIRECT)) {
		other = uwc_search_branch(search, uwc_insn_target(arch, insn));
	} else if ((other = fork_path(search)) != NULL) {
		other->runs = true;
		other->assumed = moves_sp ? insn->condition : 0;
	}
	if (insn->condition) {
		if (other)
			uwc_machine_assume(&other->machine, arch, insn->condition);
		uwc_machine_assume(&path->machine, arch, insn->condition ^ 1);
		path->assumed = moves_sp ? insn->condition ^ 1 : 0;
	}
	return false;
}

/*
 * A call that is only a push and a jump: one to the next instruction, or into a thunk against
 * speculation, whose first act is to drop the return address or to replace it.
 */
static bool enters_thunk(struct uwc_search *search)
{
	const struct uwc_arch *arch = search->program.arch;
	struct uwc_path *path = &search->path;
	struct uwc_place target = uwc_search_place(search);
	const struct uwc_op *op;
	struct uwc_insn first;

	target.vaddr = search->insn.target;
	if (!arch->call_push || (search->insn.flags & UWC_INSN_INDIRECT) ||
	    target.vaddr - path->vaddr > MAX_THUNK_BYTES ||
	    !uwc_code_decode(search->program.code, &target, &first) || first.op_count == 0)
		return false;
	op = &first.ops[0];
	if (first.flow != UWC_FLOW_NEXT || op->base != arch->sp || op->index != UWC_NO_REG ||
	    (op->kind == UWC_OP_SET
		     ? op->reg != arch->sp || op->imm != arch->call_push
		     : op->imm != 0 || (op->kind != UWC_OP_STORE && target.vaddr != path->vaddr)))
		return false;
	path->jumps_by_return = op->kind == UWC_OP_STORE ? op->reg : UWC_NO_REG;
	path->machine.regs[arch->sp].offset -= arch->call_push;
	path->vaddr = target.vaddr;
	return true;
}

static bool next_op(struct uwc_search *search, struct uwc_op *op)
{
	struct uwc_place next = uwc_search_place(search);
	struct uwc_insn insn;

	if (!uwc_code_decode(search->program.code, &next, &insn) || insn.op_count == 0)
		return false;
	*op = insn.ops[insn.op_count - 1];
	return true;
}

/* A routine that probes the stack for a large frame keeps the size in its register. */
static bool probes_stack(struct uwc_search *search)
{
	const struct uwc_arch *arch = search->program.arch;
	struct uwc_op op;

	return arch->call_push &&
	       uwc_search_reg(search, arch->syscall_reg)->kind == UWC_VALUE_CONSTANT &&
	       next_op(search, &op) && op.kind == UWC_OP_SET && op.reg == arch->sp &&
	       op.base == arch->sp && op.index == arch->syscall_reg && op.scale < 0;
}

void uwc_search_defer_if_unpopped(struct uwc_search *search)
{
	struct uwc_op op;

	if (!search->alive || !search->pushed_for_call || search->waiting_count == 0 ||
	    (next_op(search, &op) && op.reg == search->program.arch->sp) || !fork_path(search))
		return;
	copy_path(&search->waiting[search->waiting_count - 1], &search->waiting[0]);
	copy_path(&search->waiting[0], &search->path);
	search->alive = false;
}

static enum uwc_event call(struct uwc_search *search)
{
	if (enters_thunk(search) || probes_stack(search))
		return UWC_EVENT_NEXT;
	search->pushed_for_call = search->path.has_pushed;
	search->path.has_pushed = false;
	search->path.calls++;
	search->path.assumed = 0;
	uwc_machine_after_call(&search->path.machine, search->program.arch);
	return UWC_EVENT_CALL;
}

static bool wait_on_table(struct uwc_search *search)
{
	struct uwc_path *path = fork_path(search);
	uint64_t pointer;

	if (!path)
		return true;
	path->in_table = true;
	path->next_entry = 0;
	path->table_end = UINT64_MAX;
	if (!uwc_search_table_target(search, path, &pointer)) {
		search->waiting_count--;
		return false;
	}
	path->next_entry = 0;
	return true;
}

static enum uwc_event jump_indirectly(struct uwc_search *search)
{
	struct uwc_value *target = uwc_search_reg(search, UWC_REG_TARGET);
	uint64_t word_mask = UINT64_MAX >> (64 - 8 * search->program.arch->word_size);
	bool is_return = search->insn.flow == UWC_FLOW_RETURN;

	if (is_return && search->path.jumps_by_return != UWC_NO_REG) {
		*target = *uwc_search_reg(search, search->path.jumps_by_return);
		search->path.jumps_by_return = UWC_NO_REG;
		is_return = false;
	}

	*target = uwc_value_resolve(&search->program, *target);
	if (target->kind == UWC_VALUE_CONSTANT && !is_return &&
	    uwc_code_executable(search->program.code, search->program.module,
				(uint64_t)target->offset & word_mask)) {
		go_to(search, &search->path, (uint64_t)target->offset & word_mask);
		return UWC_EVENT_NEXT;
	}
	search->alive = false;
	if (is_return)
		return UWC_EVENT_RETURN;
	if ((target->kind == UWC_VALUE_ENTRY ||
	     (target->kind == UWC_VALUE_INDEX && target->count && target->scale != 1)) &&
	    wait_on_table(search))
		return UWC_EVENT_TABLE;
	return UWC_EVENT_LEAVE;
}

static bool is_push(const struct uwc_arch *arch, const struct uwc_insn *insn)
{
	return arch->call_push && insn->op_count >= 2 &&
	       insn->ops[insn->op_count - 1].reg == arch->sp &&
	       insn->ops[insn->op_count - 2].kind == UWC_OP_STORE;
}

enum uwc_event uwc_search_step(struct uwc_search *search)
{
	const struct uwc_insn *insn = &search->insn;
	struct uwc_path *path = &search->path;
	bool conditional = insn->flags & UWC_INSN_CONDITIONAL;
	bool runs = !conditional || decide(search);

	path->runs = false;
	path->steps++;
	path->vaddr += insn->length;
	path->state = insn->next_state;
	if (!conditional)
		path->assumed = 0;
	if (!runs)
		return UWC_EVENT_NEXT;
	uwc_machine_run(&path->machine, &search->program, insn);
	switch (insn->flow) {
	case UWC_FLOW_NEXT:
		path->has_pushed |= is_push(search->program.arch, insn);
		return UWC_EVENT_NEXT;
	case UWC_FLOW_CALL:
		return call(search);
	case UWC_FLOW_SYSCALL:
		return UWC_EVENT_SYSCALL;
	case UWC_FLOW_TRAP:
		search->alive = false;
		return UWC_EVENT_TRAP;
	default:
		if (insn->flags & UWC_INSN_INDIRECT)
			return jump_indirectly(search);
		go_to(search, path, uwc_insn_target(search->program.arch, insn));
		return UWC_EVENT_NEXT;
	}
}

const struct uwc_binding *uwc_search_binding(struct uwc_search *search)
{
	const struct uwc_value *target = uwc_search_reg(search, UWC_REG_TARGET);
	const struct uwc_binding *binding;

	if (target->kind != UWC_VALUE_GLOBAL || target->offset != 0)
		return NULL;
	binding = uwc_code_binding(search->program.code, search->program.module, target->vaddr);
	return binding && binding->bound ? binding : NULL;
}
