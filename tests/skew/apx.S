/* SPDX-License-Identifier: MIT */
/* A function with APX's pushes and pops, as bytes from llvm-mc 22. It is never run. */
.macro function name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro end name
	.cfi_endproc
	.size \name, . - \name
.endm

	.text
	.globl _start
function _start
	.cfi_undefined rip
	call mid
in_start:
	hlt
end _start

function mid
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_offset rbp, -16
	mov %rsp, %rbp
	.cfi_def_cfa_register rbp
	.byte 0xd5, 0x48, 0x8d, 0x05		/* lea leaf(%rip), %r16 */
	.long leaf - . - 4
	.byte 0xd5, 0x10, 0xff, 0xd0		/* call *%r16 */
in_mid:
	pop %rbp
	.cfi_def_cfa rsp, 8
	ret
end mid

/* Without TABLE, only its instructions describe it. */
#ifdef TABLE
#define CFI(...) __VA_ARGS__
#else
#define CFI(...)
#endif

	.type leaf, @function
leaf:
CFI(	.cfi_startproc)
at_0:	.byte 0xd5, 0x09, 0x57			/* pushp %r15 */
CFI(	.cfi_def_cfa_offset 16; .cfi_offset r15, -16)
at_1:	.byte 0x62, 0xf4, 0x64, 0x18, 0xff, 0xf5 /* push2 %rbp, %rbx */
CFI(	.cfi_def_cfa_offset 32; .cfi_offset rbx, -24; .cfi_offset rbp, -32)
at_2:	.byte 0xd5, 0x10, 0x50			/* push %r16 */
CFI(	.cfi_def_cfa_offset 40; .cfi_offset 130, -40; .cfi_undefined 145)
at_3:	.byte 0x62, 0xf4, 0xfc, 0x0c, 0x83, 0xec, 0x18 /* {nf} sub $24, %rsp */
CFI(	.cfi_def_cfa_offset 64)
at_4:	.byte 0x62, 0xf4, 0xd4, 0x18, 0xaf, 0xc1 /* imul %rcx, %rax, %rbp */
CFI(	.cfi_register 131, 132)			/* leaves the rest to libdw */
at_5:	add $32, %rsp
CFI(	.cfi_def_cfa_offset 32; .cfi_restore 130)
at_6:	.byte 0x62, 0xf4, 0x54, 0x18, 0x8f, 0xc3 /* pop2 %rbx, %rbp */
CFI(	.cfi_def_cfa_offset 16; .cfi_restore rbx; .cfi_restore rbp)
at_7:	.byte 0xd5, 0x09, 0x5f			/* popp %r15 */
CFI(	.cfi_def_cfa_offset 8)
at_8:	ret
CFI(	.cfi_endproc)
	.size leaf, . - leaf

	.section .note.GNU-stack, "", @progbits
