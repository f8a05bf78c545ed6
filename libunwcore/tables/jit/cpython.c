/* SPDX-License-Identifier: MIT */
/*
 * CPython calls each Python function through its own copy of one trampoline. A perf map has no
 * unwind data, but the size that it gives tells which of these the trampoline is on x86_64:
 *
 *     3.12 and early 3.13      later releases
 *      0  sub  $8, %rsp         0  push %rbp
 *      4  call *%rcx            1  mov  %rsp, %rbp
 *      6  add  $8, %rsp         4  call *%rcx
 *     10  ret                   6  pop  %rbp
 *                               7  ret
 *
 * Either may start with an endbr64. On AArch64 it keeps a frame record, and so needs no rule.
 */
#include <elf.h>

#include "tables/jit/file.h"

#define NAME_PREFIX "py::"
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

bool uwc_cpython_trampoline_rule(const struct uwc_arch *arch, const struct uwc_jit_load *load,
				 uint64_t addr, struct uwc_row *row)
{
	uint64_t size = load->range.end - load->range.start, offset = addr - load->range.start;
	const struct trampoline *form = trampolines, *end = form + UWC_COUNT(trampolines);

	while (form < end && form->size != size)
		form++;
	if (form == end || arch->elf_machine != EM_X86_64 ||
	    strncmp(load->body->name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
		return false;

	bool has_frame = offset >= form->frame_start && offset < size - 1;

	row->method = UNWCORE_METHOD_CODE;
	uwc_rule_init(&row->rule, uwc_is_reg(arch->sp, has_frame ? 16 : 8), uwc_at_cfa(-8));
	if (has_frame && form->saves_fp)
		uwc_rule_restore(&row->rule, arch->fp, uwc_at_cfa(-16));
	return true;
}
