/* SPDX-License-Identifier: MIT */
/* Never run: the tests put samples at the labels that begin with in_. */
#include "functions.inc"

/* As bionic's entry code, it ends in a call that never returns. */
	.globl _start
function _start
	.cfi_undefined x30
	adr x0, top
	bl init
in_start:
end _start

function top
	push_record
	mov x29, sp
in_top:
	bl clone
in_top_clone:
	bl on_other_stack
in_top_switch:
	blr x0
in_top_indirect:
	b in_top
end top

function init
	push_record
	mov x29, sp
	blr x0
in_init:
	br x1
end init

function leaf
in_leaf:
	ret
end leaf

function clone
	mov x8, 220
	svc 0
in_clone:
	cmp x0, 0
in_clone_branch:
	b.eq new_thread
	ret
end clone

function new_thread
	.cfi_undefined x30
	blr x10
	mov x8, 93
	svc 0
end new_thread

function on_other_stack
	push_record
	ldr x2, [x1]
	mov sp, x2
	blr x0
in_on_other_stack:
	ldr x2, [x28]
	mov sp, x2
	pop_record
	ret
end on_other_stack
