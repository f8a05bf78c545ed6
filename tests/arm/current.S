/* SPDX-License-Identifier: MIT */
/*
 * Frames of current AArch64 CPUs. _start calls top, top calls one of the others, and that calls
 * leaf. The label in_F follows the call in F. None of it is ever run.
 */
	.arch armv8.5-a+sve

.macro function name
	.type \name, %function
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

.macro push_record size=16
	stp x29, x30, [sp, -\size]!
	.cfi_def_cfa_offset \size
	.cfi_offset x29, -\size
	.cfi_offset x30, 8 - \size
.endm

/* No return follows, so that the instructions say as little as they can. */
.macro call_leaf name
	bl leaf
in_\name:
	brk 0
end \name
.endm

/* sp + fixed + 8 * VG */
.macro cfa_with_vector fixed
	.cfi_escape 0x0f, 12, 0x8f, 0, 0x11, \fixed, 0x22, 0x11, 8, 0x92, 46, 0, 0x1e, 0x22
.endm

#define NEGATE_RA_STATE_WITH_PC .cfi_escape 0x2c
#define SET_RA_STATE .cfi_escape 0x2b, 2, 0x7c
/* DW_CFA_register, which the small interpreter leaves to libdw. Its operands look like the above. */
#define BY_LIBDW .cfi_escape 0x09, 0x2c, 0x2b

	.text
	.globl _start
function _start
	.cfi_undefined x30
	bl top
in_start:
	brk 0
end _start

function top
	push_record
	mov x29, sp
	blr x9
in_top:
	brk 0
end top

function leaf
	ret
end leaf

function vector_leaf
	addvl sp, sp, -1
	cfa_with_vector 0
in_vector_leaf:
	brk 0
end vector_leaf

function vector_below_record
	push_record
	mov x29, sp
	addvl sp, sp, -1
	cfa_with_vector 16
call_leaf vector_below_record

function vector_without_fp
	push_record
	addvl sp, sp, -1
	cfa_with_vector 16
call_leaf vector_without_fp

function vector_by_libdw
	BY_LIBDW
	push_record
	addvl sp, sp, -1
	cfa_with_vector 16
call_leaf vector_by_libdw

/* Each register is at cfa - 8 * VG - (8 * n + 8), which are more operations than a rule holds. */
.macro save_below_vector reg, n
	.cfi_escape 0x10, \reg, 11, 0x92, 46, 0, 0x38, 0x1e, 0x1c, 0x08, 8 * \n, 0x1c, 0x38, 0x1c
.endm

/* It has two vectors, with the saved registers between them. */
.macro saves_everything name, start:vararg
function \name
	\start
	addvl sp, sp, -2
	sub sp, sp, 96
	.cfi_escape 0x0f, 9, 0x8f, 0xe0, 0, 0x92, 46, 0, 0x40, 0x1e, 0x22
	.irp reg, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
	save_below_vector \reg, (30 - \reg)
	.endr
call_leaf \name
.endm

saves_everything everything
saves_everything everything_by_libdw, BY_LIBDW

/* It enters streaming mode, where VG is another, and so saves its caller's. */
function changes_mode
	push_record 32
	mov x29, sp
	.cfi_def_cfa_register x29
	cntd x9
	str x9, [sp, 16]
	.cfi_offset 46, -16
	.inst 0xd503437f	/* smstart sm */
call_leaf changes_mode

.macro signed name, start, signing:vararg
function \name
	\start
	hint 39			/* pacm */
	\signing
	paciasp
	push_record
call_leaf \name
.endm

.macro nothing
.endm
.macro by_libdw
	BY_LIBDW
.endm
.macro b_key
	.cfi_b_key_frame
.endm

signed with_pc, nothing, NEGATE_RA_STATE_WITH_PC
signed with_pc_by_libdw, by_libdw, NEGATE_RA_STATE_WITH_PC
signed with_state, nothing, SET_RA_STATE
signed with_state_by_libdw, by_libdw, SET_RA_STATE
signed with_b_key, b_key, .cfi_negate_ra_state
signed with_b_key_by_libdw, b_key, BY_LIBDW

	nop
trampoline:
	mov x8, 139
	svc 0

	.section .note.GNU-stack, "", %progbits
