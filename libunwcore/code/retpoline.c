/* SPDX-License-Identifier: MIT */
/*
 * The end of a retpoline, where a return is a jump and tells nothing of the caller:
 *
 *      thunk:  call 2f
 *      1:      pause; lfence; jmp 1b
 *      2:      mov  %rax, (%rsp)       replaces the address of 1 with the target
 *              ret
 */
#include "code/infer.h"

#define MAX_STORE_BYTES 5
#define MAX_TRAP_BYTES 24

/* Whether a pc is at that store, with the return after it. Sets *length to the store's. */
static bool replaces_return_address(struct uwc_code *code, const struct uwc_pc *pc, uint8_t *length)
{
	struct uwc_pc next = *pc;
	struct uwc_insn insn;
	const struct uwc_op *op = &insn.ops[0];

	if (!uwc_code_decode(code, pc, &insn) || insn.op_count != 1 || op->kind != UWC_OP_STORE ||
	    op->base != pc->arch->sp || op->index != UWC_NO_REG || op->imm != 0)
		return false;
	*length = insn.length;
	next.vaddr += insn.length;
	return uwc_code_decode(code, &next, &insn) && insn.flow == UWC_FLOW_RETURN;
}

/* The vaddr of the store, if the pc is at it or at the return; or else 0. */
static uint64_t find_store(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_pc store = *pc;
	struct uwc_insn insn;
	uint8_t length;

	if (!uwc_code_decode(code, pc, &insn))
		return 0;
	if (insn.flow != UWC_FLOW_RETURN)
		return replaces_return_address(code, pc, &length) ? pc->vaddr : 0;
	while (pc->vaddr - --store.vaddr <= MAX_STORE_BYTES)
		if (replaces_return_address(code, &store, &length) &&
		    store.vaddr + length == pc->vaddr)
			return store.vaddr;
	return 0;
}

bool uwc_infer_in_retpoline(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_rule *rule)
{
	const struct uwc_arch *arch = pc->arch;
	uint64_t last = arch->call_push && !pc->is_return ? find_store(code, pc) : 0;
	struct uwc_pc trap = uwc_pc_at(pc, last);
	struct uwc_insn call;

	/* The bytes of the store may be read with or without their prefix. */
	while (last && last - --trap.vaddr <= MAX_TRAP_BYTES) {
		if (uwc_code_call_before(code, &trap, 0, &call) &&
		    !(call.flags & UWC_INSN_INDIRECT) && last - call.target <= 1) {
			uwc_rule_init(rule, uwc_is_reg(arch->sp, arch->call_push),
				      uwc_is_reg(arch->pc, (int32_t)(trap.vaddr - pc->vaddr)));
			return true;
		}
	}
	return false;
}
