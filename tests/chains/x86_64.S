/* SPDX-License-Identifier: MIT */
/* Never run: the tests put samples at the labels that begin with in_. */
#include "functions.inc"

.macro push_record
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register rbp
.endm

.macro return_from_record
	pop %rbp
	.cfi_def_cfa rsp, 8
	ret
.endm

	.globl _start
function _start
	.cfi_undefined rip
	call main
in_start:
	hlt
end _start

function main
	push_record
	call on_other_stack
in_main_switch:
	call there_and_back
in_main_back:
	call on_inner_stack
in_main_inner:
	call realigns
in_main_realigns:
	call saves_cfa
in_main_saves_cfa:
	call hardened
in_main_hardened:
	call clone
in_main_clone:
	call calls_pointer
in_main_direct:
	call *%rax
in_main_indirect:
	return_from_record
end main

function calls_pointer
	push_record
	call *%rdi
in_calls_pointer:
	return_from_record
end calls_pointer

function leaf
in_leaf:
	ret
end leaf

/* As Go's systemstack. The tables of these four know nothing of what happens to sp. */
function on_other_stack
	mov %rsp, (%rsi)
	mov 8(%rsi), %rsp
in_switched:
	call *%rdi
in_on_other_stack:
	mov %fs:-8, %rsi
	mov (%rsi), %rsp
in_switched_back:
	ret
end on_other_stack

function there_and_back
	mov %rsp, (%rsi)
	mov 8(%rsi), %rsp
	call *%rdi
	mov %fs:-8, %rsi
	mov (%rsi), %rsp
	call *%rbx
in_there_and_back:
	ud2
end there_and_back

function on_inner_stack
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	mov %rsp, %rbx
	mov %rsi, %rsp
	call *%rdi
in_on_inner_stack:
	mov %rbx, %rsp
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
end on_inner_stack

function realigns
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset rbx, -16
	mov %rsp, %rbx
	and $-64, %rsp
	call *%rdi
in_realigns:
	mov %rbx, %rsp
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
end realigns

/* Too long, with its saved registers, for its code to be read before a chain has failed. */
function long_switch
	.irp reg, rbx, r12, r13
	push %\reg
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \reg, 0
	.endr
	.fill 600, 1, 0x90
	mov %rsi, %rsp
	call *%rdi
in_long_switch:
	ud2
end long_switch

/* As clang -mlvi-cfi: the table misses that the return address has been popped. */
function hardened
	pop %rbx
in_hardened:
	lfence
	jmp *%rbx
end hardened

/* As OCaml's calls to C: the table finds the old stack through a word on the new one. */
function saves_cfa
	mov %rsp, %rax
	mov %rsi, %rsp
	push %rax
	.cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8 /* cfa = [rsp] + 8 */
	call *%rdi
in_saves_cfa:
	pop %rsp
	.cfi_def_cfa rsp, 8
	ret
end saves_cfa

/* As glibc's: the table ends before the system call, since it would be wrong in the new thread. */
function clone
	mov $56, %eax
#ifndef ONE_TABLE
	.cfi_endproc
#endif
	syscall
in_clone:
	test %rax, %rax
in_clone_branch:
	jl 2f
	jz 1f
2:	ret
1:
#ifndef ONE_TABLE
	.cfi_startproc
	.cfi_undefined rip
#endif
	xor %ebp, %ebp
	pop %rax
	pop %rdi
	call *%rax
	mov %rax, %rdi
	mov $60, %eax
	syscall
	hlt
end clone

/* As V8's builtins: no table, no frame, and a way out that tells nothing. */
	.type builtin, %function
builtin:
	test $1, %dil
in_builtin:
	pop %rcx
	lea (%rsp, %rax, 8), %rsp
	push %rcx
	jmp *%rdx
	.size builtin, . - builtin
