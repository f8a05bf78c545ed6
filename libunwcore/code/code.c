/* SPDX-License-Identifier: MIT */
/* One worker's view of the bytes and instructions of modules. */
#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/cpu.h"
#include "code/explorer.h"

#define LONGEST_CALL 8
#define MAX_DECODED_BYTES (2 << 20)

struct uwc_code *uwc_code_new(struct uwc_account *account, size_t bytes)
{
	struct uwc_code *code = calloc(1, sizeof(*code));

	if (!code)
		return NULL;
	code->account = code->bytes.blocks.account = account;
	code->memo.map.account = code->memo.arena.account = account;
	code->paths.map.account = code->paths.arena.account = account;
	code->bytes.block_count = uwc_byte_cache_blocks(bytes / 4);
	code->insns.capacity = UWC_MIN(bytes / 5, MAX_DECODED_BYTES);
	code->memo.limit = bytes / 2;
	code->paths.limit = bytes / 8;
	return code;
}

void uwc_code_free(struct uwc_code *code)
{
	if (!code)
		return;
	uwc_code_forget(code);
	for (size_t use = 0; use < UWC_EXPLORER_USES; use++)
		uwc_explorer_free(code->explorers[use]);
	free(code);
}

void uwc_code_forget(struct uwc_code *code)
{
	uwc_byte_cache_clear(&code->bytes);
	uwc_insn_cache_clear(&code->insns);
	uwc_memo_clear(&code->memo);
	uwc_memo_clear(&code->paths);
}

void uwc_code_settle(struct uwc_code *code)
{
	bool has_failed = uwc_has_failed(code->account);

	uwc_memo_settle(&code->paths, !has_failed);
	if (!has_failed && !code->memo.unsettled)
		return;
	uwc_memo_settle(&code->memo, !has_failed);
	if (has_failed) {
		uwc_byte_cache_clear(&code->bytes);
		uwc_memo_trim(&code->memo);
	}
	code->account->out_of_memory = false;
}

size_t uwc_code_read(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, void *buffer,
		     size_t size)
{
	return uwc_byte_cache_read(&code->bytes, module, vaddr, buffer, size);
}

void uwc_code_prefetch(struct uwc_code *code, const struct uwc_pc *pc)
{
	struct uwc_bytes bytes = uwc_byte_cache_peek(&code->bytes, pc->module, pc->vaddr);

	__builtin_prefetch(bytes.data);
	if (bytes.size > UWC_CACHE_LINE)
		__builtin_prefetch(bytes.data + UWC_CACHE_LINE);
}

bool uwc_code_number(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, size_t width,
		     uint64_t *number)
{
	uint8_t bytes[8] = { 0 };

	if (width > sizeof(bytes) || uwc_code_read(code, module, vaddr, bytes, width) != width)
		return false;
	*number = uwc_le64(bytes);
	return true;
}

struct uwc_bytes uwc_code_around(struct uwc_code *code, const struct uwc_pc *pc, uint8_t *buffer,
				 size_t before, size_t after)
{
	uint64_t vaddr = pc->vaddr;

	while (before > 0 &&
	       uwc_code_read(code, pc->module, vaddr - before, buffer, before) != before)
		before--;
	after = uwc_code_read(code, pc->module, vaddr, buffer + before, after);
	return (struct uwc_bytes){ buffer, before + after, vaddr - before };
}

/* Gives a PLT stub's jump through the GOT's register as one through its fixed slot. */
static void resolve_stub_jump(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_insn *insn)
{
	struct uwc_op *op = &insn->ops[0];
	struct uwc_plt_stub stub;

	if (insn->flow == UWC_FLOW_JUMP && insn->op_count == 1 && op->kind == UWC_OP_LOAD &&
	    op->base == pc->arch->idioms.got_reg &&
	    uwc_module_plt_stub(code->account, pc->module, pc->vaddr, &stub)) {
		op->base = UWC_NO_REG;
		op->flags = UWC_OP_VADDR;
		op->imm = (int64_t)stub.slot;
	}
}

bool uwc_code_decode(struct uwc_code *code, const struct uwc_pc *pc, struct uwc_insn *insn)
{
	uint16_t state = pc->state_known ? pc->state : uwc_code_mode(code, pc);
	struct uwc_bytes bytes = uwc_byte_cache_peek(&code->bytes, pc->module, pc->vaddr);
	uint8_t copy[UWC_MAX_INSN_BYTES];

	if (bytes.size < sizeof(copy))
		bytes = uwc_code_around(code, pc, copy, 0, sizeof(copy));
	/* Zeros are padding or wiped code, even on a CPU that can run them. */
	if (bytes.size >= sizeof(uint32_t) && uwc_le32(bytes.data) == 0)
		return false;
	if (!pc->arch->decode(bytes, state, insn))
		return false;
	if (pc->arch->idioms.plt_uses_got_reg)
		resolve_stub_jump(code, pc, insn);
	return true;
}

bool uwc_code_call_before(struct uwc_code *code, const struct uwc_pc *pc, unsigned choice,
			  struct uwc_insn *call)
{
	uint16_t state = pc->state_known ? pc->state : uwc_code_mode(code, pc);
	uint8_t copy[LONGEST_CALL];
	struct uwc_bytes bytes =
		uwc_byte_cache_peek(&code->bytes, pc->module, pc->vaddr - sizeof(copy));

	if (bytes.size < sizeof(copy))
		bytes = uwc_code_around(code, pc, copy, sizeof(copy), 0);
	else
		bytes.size = sizeof(copy);
	return pc->arch->decode_call_before(bytes, state, choice, call);
}

struct uwc_pc uwc_before_far_jump(struct uwc_code *code, const struct uwc_pc *pc)
{
	uint8_t prefix = pc->arch->far_jump_prefix;
	struct uwc_pc before = *pc;
	struct uwc_insn insn;

	before.vaddr -= prefix;
	return prefix && !pc->is_return && uwc_code_decode(code, &before, &insn) &&
			       insn.length > prefix
		       ? before
		       : *pc;
}
