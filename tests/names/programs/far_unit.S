/* SPDX-License-Identifier: MIT */
/* A call inlined from a unit that comes thousands of units later, as after -flto. */
	.text
	.globl host
	.type host, %function
host:	.zero 16
	.size host, 16

	.section .debug_abbrev, "", %progbits
	.byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0		   /* a unit with code */
	.byte 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0		   /* a function */
	.byte 3, 0x1d, 0, 0x11, 0x01, 0x12, 0x0b, 0x31, 0x10, 0, 0 /* an inlined call */
	.byte 4, 0x11, 1, 0, 0					   /* a unit without code */
	.byte 5, 0x2e, 0, 0x03, 0x08, 0, 0			   /* an abstract function */
	.byte 0

	/* DWARF 4. It ends at the next label 2. */
	.macro unit
	.long 2f - 1f
1:	.short 4
	.long 0
	.byte __SIZEOF_POINTER__
	.endm

	.macro entry_with_code abbreviation
	.byte \abbreviation
	.dc.a host
	.byte 16
	.endm

	.section .debug_info, "", %progbits
info:	unit
	entry_with_code 1
	entry_with_code 2
	entry_with_code 3
	.long origin - info
	.byte 0, 0
2:
	.rept 4000
	unit
	.byte 4, 0
2:
	.endr
	unit
	.byte 4
origin:	.byte 5
	.asciz "guest"
	.byte 0
2:
	.section .note.GNU-stack, "", %progbits
