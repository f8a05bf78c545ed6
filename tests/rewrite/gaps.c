// SPDX-License-Identifier: MIT
// Code with frame pointers that calls code without. Usage: gaps SCENE ROUNDS. For x86_64.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAMED __attribute__((noipa))
#define BARE __attribute__((noipa, optimize("omit-frame-pointer")))

static volatile unsigned long sink;
static void (*volatile pointer)(void);
static void *junk[2];

BARE void spin(void)
{
	for (int i = 0; i < 50; i++)
		sink++;
}

#define CALLER(kind, name, call)                                                                   \
	kind void name(void)                                                                       \
	{                                                                                          \
		call;                                                                              \
		sink++;                                                                            \
	}

CALLER(BARE, bare_inner, spin())
CALLER(BARE, bare_outer, bare_inner())
CALLER(FRAMED, owner, bare_outer())
CALLER(FRAMED, long_gap, owner())

CALLER(FRAMED, callback, owner())
CALLER(BARE, bare_caller, pointer())
CALLER(BARE, bare_wrapper, bare_caller())
CALLER(FRAMED, two_gaps, (pointer = callback, bare_wrapper()))

/* Either function may be the one whose record is passed over. */
CALLER(FRAMED, left, spin())
CALLER(FRAMED, right, spin())
void either(void);
__asm__(".type either, @function\neither: .cfi_startproc\n"
	"btcl $0, turn(%rip)\njc left\njmp right\n.cfi_endproc\n.size either, . - either\n"
	".lcomm turn, 4");
CALLER(FRAMED, tail_calls, either())

/* It saves rbp where a record would have it, and calls on without pointing rbp there. */
void saver(void);
__asm__(".type saver, @function\nsaver: .cfi_startproc\n"
	"push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\ncall spin\n"
	"pop %rbp\n.cfi_def_cfa_offset 8\nret\n.cfi_endproc\n.size saver, . - saver");
CALLER(FRAMED, calls_pointer, pointer())
CALLER(FRAMED, saved_only, (pointer = saver, calls_pointer()))

/* Spins with rbp at `record`. */
void spin_with(void **record);
__asm__(".type spin_with, @function\nspin_with: .cfi_startproc\n"
	"push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\nmov %rdi, %rbp\ncall bare_inner\n"
	"pop %rbp\n.cfi_def_cfa_offset 8\nret\n.cfi_endproc\n.size spin_with, . - spin_with");

CALLER(BARE, note_bare, junk[1] = __builtin_return_address(0))
CALLER(FRAMED, note_framed, junk[1] = __builtin_return_address(0))
CALLER(FRAMED, note_recursive,
       (junk[1] = __builtin_return_address(0), sink ? (void)0 : note_recursive()))

FRAMED void junk_in_rbp(void)
{
	void *record[2] = { NULL, (void *)owner };

	spin_with(record);
	note_bare();
	record[1] = junk[1];
	spin_with(record);
	pointer = note_framed;
	pointer();
	record[1] = junk[1];
	spin_with(record);
	note_recursive();
	record[1] = junk[1];
	spin_with(record);
}

FRAMED void play(const char *scene)
{
	if (!strcmp(scene, "long_gap"))
		long_gap();
	else if (!strcmp(scene, "two_gaps"))
		two_gaps();
	else if (!strcmp(scene, "tail_calls"))
		tail_calls();
	else if (!strcmp(scene, "saved_only"))
		saved_only();
	else
		junk_in_rbp();
	sink++;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	getppid();
	for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--)
		if (strcmp(argv[1], "from_main") != 0)
			play(argv[1]);
		else
			bare_outer();
	_exit(0);
}
