/* SPDX-License-Identifier: MIT */
/*
 * CPython calls each Python function through its own copy of one trampoline. A perf map has no
 * unwind data, but the size that it gives tells which of these the trampoline is:
 *
 *     3.12 and early 3.13      later releases
 *      0  sub  $8, %rsp         0  push %rbp
 *      4  call *%rcx            1  mov  %rsp, %rbp
 *      6  add  $8, %rsp         4  call *%rcx
 *     10  ret                   6  pop  %rbp
 *                               7  ret
 *
 * Either may start with an endbr64.
 */
#include "arch/x86_64/target.h"
#include "base/array.h"
#include "unwcore.h"

#define ENDBR_BYTES 4

static const struct trampoline {
	uint8_t size;
	uint8_t frame_start; /* from here to the `ret`, one word lies below the return address */
	bool saves_fp;
} trampolines[] = {
	{ 11, 4, false },
	{ ENDBR_BYTES + 11, ENDBR_BYTES + 4, false },
	{ 8, 1, true },
	{ ENDBR_BYTES + 8, ENDBR_BYTES + 1, true },
};

bool uwc_x86_64_cpython_rule(uint64_t size, uint64_t offset, struct uwc_rule *rule)
{
	const struct trampoline *form = trampolines, *end = form + UWC_COUNT(trampolines);

	while (form < end && form->size != size)
		form++;
	if (form == end)
		return false;

	bool has_frame = offset >= form->frame_start && offset < size - 1;

	uwc_rule_init(rule, uwc_is_reg(UNWCORE_X86_64_RSP, has_frame ? 16 : 8), uwc_at_cfa(-8));
	if (has_frame && form->saves_fp)
		uwc_rule_restore(rule, UNWCORE_X86_64_RBP, uwc_at_cfa(-16));
	return true;
}
