// SPDX-License-Identifier: MIT
// The shadow stack comes from what the registers do: a call is a jump that leaves the address of
// the next instruction in lr. Only system calls and calls of millicode are recognised by their
// bytes.
#include "follow.h"

#include "testdata/stepper/util.h"

#define SIGNALS_MAX 65
#define SIGNAL_FRAME_MIN 256

static uint64_t handlers[SIGNALS_MAX];

static void push(struct follower *follower, enum link_kind kind, uint64_t addr, uint64_t sp)
{
	if (follower->depth == DEPTH_MAX)
		die("the stack is too deep");
	follower->links[follower->depth++] = (struct link){ addr, sp, kind };
}

bool follow_has_handler(int signal)
{
	return handlers[signal] != 0;
}

uint64_t follow_interrupted(const struct follower *follower)
{
	for (size_t i = follower->depth; i-- > 0;)
		if (follower->links[i].kind == LINK_INTERRUPTED)
			return follower->links[i].addr;
	return 0;
}

bool follow_is_leaving(const struct follower *follower)
{
	const struct link *top = follower->depth ? &follower->links[follower->depth - 1] : NULL;

	return top && top->kind != LINK_MILLICODE && follower->guest.sp > top->sp;
}

static bool enters_handler(const struct follower *follower, const struct guest *now)
{
	if (now->sp + SIGNAL_FRAME_MIN > follower->guest.sp)
		return false;
	for (int signal = 1; signal < SIGNALS_MAX; signal++)
		if (handlers[signal] == now->pc)
			return true;
	return false;
}

static void note_jump(struct follower *follower, const struct guest *now)
{
	const struct link *top = follower->depth ? &follower->links[follower->depth - 1] : NULL;

	if (top && top->addr == now->pc && (top->sp == now->sp || top->kind == LINK_MILLICODE))
		follower->depth--;
	else if (follower->calls_millicode)
		push(follower, LINK_MILLICODE, follower->next, now->sp);
	else if (now->lr == follower->next)
		push(follower, LINK_CALL, follower->next, now->sp);
	else if (top && now->sp > top->sp)
		while (follower->depth && follower->links[follower->depth - 1].sp <= now->sp)
			follower->depth--;
}

static void look_at_instruction(struct follower *follower)
{
	const struct guest *guest = &follower->guest;
	const struct guest_cpu *cpu = guest->cpu;
	const uint64_t *arguments = &guest->regs[cpu->first_argument];
	struct guest_insn insn = cpu->look(guest);
	int64_t syscall = insn.is_syscall ? (int64_t)guest->regs[cpu->syscall_reg] : -1;

	follower->next = guest->pc + insn.length;
	follower->calls_millicode = insn.calls_millicode;
	follower->ending = syscall == cpu->exit_group;
	follower->preempted = false;
	if (syscall == cpu->sigaction && arguments[0] < SIGNALS_MAX && arguments[1])
		handlers[arguments[0]] = guest_number(guest, arguments[1], cpu->word) & ~1ULL;
}

void follow(struct follower *follower, const struct guest *now)
{
	const struct guest *before = &follower->guest;

	if (!follower->stack_top) {
		follower->stack_top = now->sp;
	} else if (enters_handler(follower, now)) {
		push(follower, LINK_INTERRUPTED, follower->preempted ? before->pc : follower->next,
		     before->sp);
		push(follower, LINK_CALL, now->lr, now->sp);
	} else if (now->pc != follower->next && now->pc != before->pc) {
		note_jump(follower, now);
	}
	follower->guest = *now;
	look_at_instruction(follower);
}
