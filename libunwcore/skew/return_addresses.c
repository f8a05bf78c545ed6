/* SPDX-License-Identifier: MIT */
/* The return addresses at the top of a dump. With the interrupt's pc, only those of its chain. */
#include "code/call_sites.h"
#include "skew/repair.h"

#define MAX_SCANNED_BYTES 16384
/* Linux maps nothing lower, so most small numbers need no look-up. */
#define LOWEST_CODE 4096
/* What a call that could not be followed may have put on the stack. */
#define MAX_UNSEEN_BYTES 2048
#define MAX_SKID_FRAMES 6
/* A skid seldom passes through a recursion of large frames or of a long function. */
#define RECURSION_WORDS 32
#define RECURSION_BYTES 2048

static void unwind_from_skid_ip(struct uwc_skew_search *search)
{
	struct uwc_walk *walk = &search->walk;
	struct uwc_frame_state state = { .regs = search->sampled };
	struct uwc_address_info info;
	uint64_t cfa;

	state.regs.value[walk->arch->pc] = search->regs_ip;
	while (uwc_walk_find(walk, state.regs.value[walk->arch->pc], state.is_return, &info)) {
		search->return_addresses[search->return_address_count++] =
			(struct uwc_return_address){ info.addr, state.regs.value[walk->arch->sp],
						     info.pc, state.regs };
		if (search->return_address_count == MAX_SKID_FRAMES ||
		    uwc_leave_frame(walk, &info, &state, &cfa) != UWC_STEP_OK)
			break;
	}
}

/* Adds the next return address, if there is one. */
static void scan_on(struct uwc_skew_search *search)
{
	struct uwc_walk *walk = &search->walk;
	struct uwc_return_address *found = &search->return_addresses[search->return_address_count];

	while (search->scanned_bytes < MAX_SCANNED_BYTES &&
	       uwc_stack_word(&walk->stack, walk->stack.start + search->scanned_bytes,
			      &found->addr)) {
		found->sp = walk->stack.start + search->scanned_bytes + walk->arch->call_push;
		search->scanned_bytes += walk->stack.word_size;
		if (found->addr >= LOWEST_CODE &&
		    found->addr - walk->stack.start > MAX_SCANNED_BYTES &&
		    uwc_walk_locate(walk, found->addr, &found->pc) &&
		    (!found->pc.module ||
		     uwc_code_follows_call(walk->code, &found->pc) != UWC_CALL_NONE)) {
			search->return_address_count++;
			return;
		}
	}
}

const struct uwc_return_address *uwc_nth_return_address(struct uwc_skew_search *search,
							size_t index)
{
	if (search->regs_ip && !search->scanned_bytes) {
		search->scanned_bytes = MAX_SCANNED_BYTES;
		unwind_from_skid_ip(search);
	}
	if (index == search->return_address_count && index < UWC_MAX_RETURN_ADDRESSES)
		scan_on(search);
	return index < search->return_address_count ? &search->return_addresses[index] : NULL;
}

static bool find_in_chain(struct uwc_skew_search *search, uint64_t addr,
			  struct uwc_return_address *found)
{
	const struct uwc_return_address *next;

	for (size_t i = 1; (next = uwc_nth_return_address(search, i)); i++) {
		if (next->addr == addr && next->sp > found->sp) {
			*found = *next;
			return true;
		}
	}
	return false;
}

/* The first slot from `first` to `last` that holds one of so many values from `lowest`; or 0. */
static uint64_t find_word(const struct uwc_stack *stack, uint64_t first, uint64_t last,
			  uint64_t lowest, uint64_t values)
{
	const struct uwc_stack copy = *stack; /* which the compiler can keep in registers */
	uint64_t word;

	for (uint64_t slot = first; slot <= last && uwc_stack_word(&copy, slot, &word);
	     slot += copy.word_size)
		if (word - lowest < values)
			return slot;
	return 0;
}

bool uwc_find_return_address(struct uwc_skew_search *search, uint64_t addr, uint64_t only_slot,
			     struct uwc_return_address *found)
{
	const struct uwc_stack *stack = &search->walk.stack;
	uint64_t last = only_slot ? only_slot : stack->start + MAX_UNSEEN_BYTES;

	if (search->regs_ip)
		return find_in_chain(search, addr, found);

	uint64_t slot = find_word(stack, UWC_MAX(found->sp, only_slot ? only_slot : stack->start),
				  last, addr, 1);

	if (!slot)
		return false;
	found->addr = addr;
	found->sp = slot + search->walk.arch->call_push;
	found->pc.is_return = true;
	return true;
}

void uwc_state_after_return(struct uwc_skew_search *search, const struct uwc_return_address *found,
			    struct uwc_frame_state *state)
{
	const struct uwc_arch *arch = search->walk.arch;

	state->is_return = found->pc.is_return;
	state->method = UNWCORE_METHOD_SCAN;
	if (search->regs_ip) {
		state->regs = found->regs;
		return;
	}
	state->regs = search->sampled;
	state->regs.known &= arch->callee_saved | UWC_BIT(arch->sp) | UWC_BIT(arch->pc);
	state->regs.value[arch->pc] = found->addr;
	state->regs.value[arch->sp] = found->sp;
	if (found->sp != search->walk.stack.start + arch->call_push)
		uwc_recover_fp(&search->walk, &state->regs);
}

void uwc_find_fp_by_return_address(struct uwc_skew_search *search,
				   const struct uwc_callee *function, struct uwc_regs *regs)
{
	struct uwc_walk *walk = &search->walk;
	const struct uwc_arch *arch = walk->arch;
	const struct uwc_rule *rule = function->info.rule;
	const struct uwc_return_address *found;

	if (!rule || rule->cfa.where != UWC_IS_REG || rule->cfa.base != arch->fp ||
	    uwc_is_frame_record(walk, regs->value[arch->fp], regs->value[arch->sp]))
		return;
	for (size_t i = 0; (found = uwc_nth_return_address(search, i)); i++) {
		if (found->sp > regs->value[arch->sp] &&
		    uwc_match_call(walk, found->addr, function) == UWC_MATCH_DIRECT) {
			regs->value[arch->fp] = found->sp - (uint64_t)(int64_t)rule->cfa.offset;
			regs->known |= UWC_BIT(arch->fp);
			return;
		}
	}
}

bool uwc_dump_shows_recursion(struct uwc_skew_search *search, uint64_t cfa)
{
	const struct uwc_address_info *leaf = &search->leaf.last.info;
	const struct uwc_stack *stack = &search->walk.stack;
	uint64_t slot = cfa - search->walk.arch->call_push;
	uint64_t last = slot + (uint64_t)(RECURSION_WORDS - 1) * stack->word_size;
	uint64_t function = uwc_runtime_addr(leaf, leaf->function);
	uint64_t word;

	for (; (slot = find_word(stack, slot, last, function, RECURSION_BYTES));
	     slot += stack->word_size)
		if (uwc_stack_word(stack, slot, &word) &&
		    uwc_is_in_function(&search->walk, word, true, leaf))
			return true;
	return false;
}
