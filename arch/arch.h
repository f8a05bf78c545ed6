/* SPDX-License-Identifier: MIT */
/*
 * The architecture table: constants and pure functions of bytes. Every target is little-endian.
 * To add a CPU, add a folder like the others, a value to enum unwcore_arch and a line to list.c.
 */
#pragma once

#include "arch/fixup.h"
#include "arch/insn.h"
#include "arch/rule.h"

/* Indexed by DWARF number. The pc keeps its mode bits where they are known. */
struct uwc_regs {
	uint64_t known;
	uint64_t value[UWC_MAX_REGS];
};

/* A run of a module's bytes. */
struct uwc_bytes {
	const uint8_t *data;
	size_t size;
	uint64_t vaddr;
};

/* What a recording says of one set of sampled registers. */
struct uwc_perf_regs {
	const char *machine; /* uname's, or "" if it was not recorded */
	uint32_t word_size;  /* of the task: 4 or 8 */
	bool in_kernel;	     /* the registers were saved on entry to the kernel */
	uint64_t mask;
	const uint64_t *values; /* one for each bit of the mask, in ascending order */
};

/* An unwind table of the architecture's own: a sorted index, and data that entries point to. */
struct uwc_index_format {
	const char *name;
	uint32_t segment_type; /* of the program header that holds the index */
	uint32_t entry_size;
	uint32_t method; /* enum unwcore_method */
	/* Where the code of an entry starts. It ends where that of the next one starts. */
	uint64_t (*entry_start)(struct uwc_bytes index, size_t entry);
	/* The vaddr of an entry's out-of-line data, or 0 if it has none. */
	uint64_t (*entry_data)(struct uwc_bytes index, size_t entry);
	/* The rule between prologue and epilogue. False if the entry gives none. */
	bool (*entry_rule)(struct uwc_bytes index, size_t entry, struct uwc_bytes data,
			   struct uwc_rule *rule);
};

#define UWC_MAX_INSN_BYTES 15
#define UWC_MAX_SCANNED_CODE 65536

enum uwc_reference_kind {
	UWC_REFERENCE_CALL,   /* to the target, or through the word there */
	UWC_REFERENCE_JUMP,   /* likewise */
	UWC_REFERENCE_ADDRESS /* puts the target's address in a register */
};

/* An instruction that names a place. Both are counted from the start of the searched bytes. */
struct uwc_reference {
	int32_t target;
	uint16_t offset;
	uint16_t kind; /* enum uwc_reference_kind */
};

struct uwc_arch {
	const char *name;
	uint32_t id; /* enum unwcore_arch */
	uint16_t elf_machine;
	uint8_t word_size;
	uint8_t reg_count;
	const char *const *reg_names;

	uint8_t sp;
	uint8_t pc;
	uint8_t fp;	     /* the usual frame pointer */
	uint8_t link;	     /* gets a call's return address; UWC_NO_REG if the stack does */
	uint8_t call_push;   /* bytes that a call pushes */
	uint8_t return_byte; /* with call_push: is in every plain return, to look for one quickly */
	uint8_t stack_align; /* of sp at a call, by the ABI */
	uint8_t code_align;  /* the least of any mode */
	uint8_t mode_mask;   /* the bits of a code pointer that choose the instruction set */
	uint64_t pointer_mask;	/* clears the signature of a return address */
	uint8_t cfi_signing_op; /* the DW_CFA_ code that says there is one, or DW_CFA_nop */
	uint64_t user_end;	/* no user address is this high */
	uint64_t callee_saved;

	uint8_t syscall_reg;   /* holds the number of a system call */
	uint32_t exit_syscall; /* ends one thread */
	uint32_t reloc_jump_slot;
	uint32_t reloc_glob_dat;
	uint32_t reloc_irelative;
	uint32_t reloc_relative;

	/* Whether such registers are this architecture's. With no mask, goes by the machine. */
	bool (*owns_perf_regs)(const struct uwc_perf_regs *sampled);
	void (*import_perf_regs)(const struct uwc_perf_regs *sampled, struct uwc_regs *regs);

	/* Decodes the instruction at the start of `code`. False if it is invalid or cut off. */
	bool (*decode)(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn);
	/*
	 * Decodes a call that ends where `code` ends, in the mode of that return address. Where
	 * the bytes can be read in several ways, `choice` counts through them from 0, likeliest
	 * first. False if there is no such call.
	 */
	bool (*decode_call_before)(struct uwc_bytes code, uint16_t state, unsigned choice,
				   struct uwc_insn *insn);
	/*
	 * With `fixup`: sets marks[n], for n from 0 to the size of `code`, to whether
	 * decode_call_before() may find a call in the first n bytes.
	 */
	void (*mark_call_ends)(struct uwc_bytes code, uint8_t *marks);
	/*
	 * A quick search of `code` for bytes that look like a far reference to a fixed place. Takes
	 * at most UWC_MAX_SCANNED_CODE bytes, fills `found` in ascending order, and returns how
	 * many there are: at most one for each byte. NULL where no index of call sites is needed.
	 */
	size_t (*find_references)(struct uwc_bytes code, struct uwc_reference *found);
	/* With a mode_mask: the likelier mode of the instruction at `vaddr`, inside `code`. */
	uint16_t (*guess_mode)(struct uwc_bytes code, uint64_t vaddr);
	/* What an instruction does to its frame. NULL where precise samples are not repaired. */
	void (*fixup)(const struct uwc_insn *insn, struct uwc_fixup *fixup);
	/* Writes the instruction for people. NULL where its operations have to speak for it. */
	void (*format)(struct uwc_bytes code, uint16_t state, char *text, size_t size);

	/* If `vaddr`, inside `code`, is in a signal trampoline: the rule through its frame. */
	bool (*signal_rule)(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule);
	/*
	 * Rules through each kind of frame that the kernel builds for a handler, for a trampoline
	 * whose bytes are not at hand. `choice` counts from 0; false after the last.
	 */
	bool (*signal_layout)(unsigned choice, struct uwc_rule *rule);
	/* The same for each layout of frame record that code in this mode may use. */
	bool (*frame_layout)(unsigned choice, uint16_t state, struct uwc_rule *rule);

	const struct uwc_index_format *index_format; /* or NULL */
};

/* Each returns NULL for an architecture that is not built in. */
const struct uwc_arch *uwc_arch_by_id(uint32_t id);
const struct uwc_arch *uwc_arch_by_elf(uint16_t elf_machine, uint8_t word_size);
const struct uwc_arch *uwc_arch_by_perf_regs(const struct uwc_perf_regs *sampled);
