/* SPDX-License-Identifier: MIT */
/*
 * x86_64 functions with one kind of CFI each; ./make-frames builds frames.elf from them. Each
 * starts at a multiple of 0x100 and its call returns 0x40 further on, as frames.h says.
 */
	.macro begin name, offset
	.org \offset, 0xcc
	.type \name, @function
\name:	.cfi_startproc
	.endm

	.macro calls name
	.org \name + 0x3e, 0x90
	call *%rax
	.endm

	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.text
	.globl _start
begin _start, 0x000
	.cfi_undefined rip
	calls _start
	hlt
end _start

/* Mentions no register, so rbx has to survive it. */
begin leaf, 0x100
	nop
	ret
end leaf

begin saver, 0x200
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	calls saver
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
end saver

/* As in the dynamic loader. */
begin on_rbx, 0x300
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	mov %rsp, %rbx
	.cfi_def_cfa_register rbx
	and $-64, %rsp
	calls on_rbx
	mov %rbx, %rsp
	.cfi_def_cfa_register rsp
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
end on_rbx

begin on_rbp, 0x400
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register rbp
	sub %rdi, %rsp
	calls on_rbp
	leave
	.cfi_def_cfa rsp, 8
	ret
end on_rbp

/* libdw reports too low a start for the row after restore_state. */
begin two_exits, 0x500
	sub $24, %rsp
	.cfi_def_cfa_offset 32
	jz 1f
	.cfi_remember_state
	add $24, %rsp
	.cfi_def_cfa_offset 8
	ret /* at 0x0a */
1:	.cfi_restore_state
	calls two_exits
	add $24, %rsp
	.cfi_def_cfa_offset 8
	ret
end two_exits

/* cfa = *(rsp + 8) + 8, by way of a branch that is taken. */
begin by_expression, 0x600
	.cfi_escape 0x0f, 10, 0x77, 8, 0x06, 0x31, 0x28, 1, 0, 0x1f, 0x23, 8
	calls by_expression
	ud2
end by_expression

/* An expression that jumps to its own start. */
begin endless, 0x700
	.cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff
	calls endless
	ud2
end endless

/* Its own caller, on the same stack word, for ever. */
begin circular, 0x800
	.cfi_def_cfa_offset 0
	.cfi_offset rip, 0
	calls circular
	ud2
end circular

/* The interrupted pc and sp are the two words at rsp. Handlers return to its second byte. */
begin trampoline, 0x900
	.cfi_signal_frame
	.cfi_escape 0x0f, 3, 0x77, 8, 0x06
	.cfi_escape 0x10, 16, 2, 0x77, 0
	nop
	ud2
end trampoline
