/* SPDX-License-Identifier: MIT */
/*
 * Assembly as it is often written: no sizes, few types and no unwind tables. A label whose name
 * starts with "inner" lies inside a function, and one that starts with "end" is where code ends.
 */
#if defined(__x86_64__)
#define ENTER push %rbx
#define LEAVE pop %rbx; ret
#define CALL call
#define RETURN ret
#define JUMP jmp
#define WORK add $3, %rax
#define COUNT(target) dec %rdi; jnz target
#elif defined(__aarch64__)
#define ENTER stp x29, x30, [sp, #-16]!
#define LEAVE ldp x29, x30, [sp], #16; ret
#define CALL bl
#define RETURN ret
#define JUMP b
#define WORK add x1, x1, #3
#define COUNT(target) subs x0, x0, #1; b.ne target
#else
	.syntax unified
	.arm
#define ENTER push {r4, lr}
#define LEAVE pop {r4, pc}
#define CALL bl
#define RETURN bx lr
#define JUMP b
#define WORK add r1, r1, #3
#define COUNT(target) subs r0, r0, #1; bne target
#endif

	.text
	.balign 64
	.globl exported
exported:
	ENTER
	CALL count_down
inner_of_exported:
	CALL two_exits
	LEAVE
end_exported:

	.balign 64
count_down:
	COUNT(count_down)
	RETURN
end_count_down:

/* No padding comes before this one. */
two_exits:
	COUNT(inner_exit)
	RETURN
inner_exit:
	WORK
	RETURN
end_two_exits:

	.balign 64
	.globl tail_caller
	.type tail_caller, %function
tail_caller:
	WORK
	JUMP tail_callee
end_tail_caller:

	.balign 64
tail_callee:
	WORK
	RETURN
end_tail_callee:

/* Nothing here refers to the next three, as if a table of pointers did. */
	.balign 64
rotated_loop:
	JUMP inner_test
	.balign 16
inner_body:
	WORK
inner_test:
	COUNT(inner_body)
	RETURN
end_rotated_loop:

	.balign 64
first_sharer:
	COUNT(inner_shared)
	RETURN
end_first_sharer:

	.balign 64
second_sharer:
	COUNT(inner_shared)
	RETURN
inner_shared:
	WORK
	RETURN
end_second_sharer:

	.balign 64
	.globl typed
	.type typed, %function
typed:
	WORK
	.globl inner_global
inner_global:
	COUNT(inner_global)
	RETURN
end_typed:

	.section .note.GNU-stack, "", %progbits
