/* SPDX-License-Identifier: MIT */
/* Never run. Entry code without tables, which ends in a call that only seems to return. */
#ifdef __aarch64__
#define CALL bl
#define LOOP b.ne
#else
#define CALL call
#define LOOP jne
#endif

	.text
	.globl _start
_start:
	CALL init
in_start:
top:
	nop
in_top:
	LOOP top
	ret

init:
#ifdef __aarch64__
	stp x29, x30, [sp, -16]!
	mov x29, sp
	bl top
in_init:
	ldp x29, x30, [sp], 16
#else
	push %rbx
	call top
in_init:
	pop %rbx
#endif
	ret
	.section .note.GNU-stack, "", %progbits
