/* SPDX-License-Identifier: MIT */
/*
 * The architecture table: constants, and pure functions of bytes. Every target is little-endian.
 * "Adding a CPU" in docs/architecture.md has the steps for a new one.
 */
#pragma once

#include "arch/insn.h"
#include "arch/rule.h"

/* Indexed by DWARF number. The pc keeps its mode bits where they are known. */
struct uwc_regs {
	uint64_t known;
	uint64_t value[UWC_MAX_REGS];
	uint64_t vg; /* UWC_REG_VG, or 0 if that is unknown. Calls keep it. */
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
	const uint64_t *values; /* one for each bit of the mask, in ascending order; or NULL */
};

/* Where a core dump has a thread's registers. Its other notes depend only on the word size. */
struct uwc_core_layout {
	/* For the first words of NT_PRSTATUS's pr_reg: the DWARF number, or UWC_NO_REG. */
	const uint8_t *from_prstatus;
	uint8_t word_count;
	/* With a mode_mask: the word of pr_reg, and the bit in it, that stand for the pc's mode. */
	uint8_t mode_word;
	uint32_t mode_bit;
	/* Sets `vg` from the first bytes of one of the thread's "LINUX" notes. May be NULL. */
	void (*read_note)(uint32_t type, struct uwc_bytes note, struct uwc_regs *regs);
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
	bool merges_functions; /* the linker joins equal entries, so one may cover many functions */
};

#define UWC_MAX_INSN_BYTES 15
#define UWC_MAX_SCANNED_CODE 65536

enum uwc_reference_kind {
	UWC_REFERENCE_CALL,   /* to the target, or through the word there */
	UWC_REFERENCE_JUMP,   /* likewise */
	UWC_REFERENCE_ADDRESS /* puts the target's address in a register */
};

/* An instruction that names an address. Both are counted from the start of the searched bytes. */
struct uwc_reference {
	int32_t target;
	uint16_t offset;
	uint16_t kind; /* enum uwc_reference_kind */
};

struct uwc_frame_effect;

/* Finds instructions among bytes without decoding them all, which repairing skew depends on. */
struct uwc_scanner {
	/*
	 * Sets marks[n], for n from 0 to the size of `code`, to whether decode_call_before() may
	 * find a call in the first n bytes.
	 */
	void (*mark_call_ends)(struct uwc_bytes code, uint8_t *marks);
	/*
	 * Finds bytes that look like a far reference to a fixed address. Takes at most
	 * UWC_MAX_SCANNED_CODE bytes, fills `found` in ascending order, and returns how many there
	 * are: at most one for each byte.
	 */
	size_t (*find_references)(struct uwc_bytes code, struct uwc_reference *found);
	/*
	 * False if no instruction among the bytes masks sp, or sets it from another register or
	 * from memory.
	 */
	bool (*may_replace_sp)(struct uwc_bytes code);
	/* False if no instruction among the bytes is a system call. */
	bool (*may_have_syscall)(struct uwc_bytes code);
	uint8_t return_byte; /* is in every ordinary return instruction */
	/*
	 * May be NULL. Does what `decode` and uwc_arch_frame_effect() do together, but only for
	 * common instructions. It may accept an opcode with a prefix or an operand that the CPU
	 * refuses.
	 */
	bool (*quick_effect)(struct uwc_bytes code, struct uwc_frame_effect *effect);
};

/* The return address is in the link register. Real offsets are aligned, so 1 is free. */
#define UWC_IN_LINK 1

/*
 * A frame record: the caller's frame pointer and the return address, saved where the frame pointer
 * leads. The offsets are from that register. For { .saved_fp = 0, .return_address = 8, .cfa = 16 }:
 *
 *     fp + 16 | the caller's frame |  <- the CFA
 *     fp + 8  | return address     |
 *     fp      | the caller's fp    |
 */
struct uwc_frame_record {
	uint8_t mode; /* the instruction set that uses it */
	uint8_t reg;  /* the frame pointer */
	int8_t saved_fp;
	int8_t return_address; /* or UWC_IN_LINK */
	int8_t cfa;
	uint64_t forgets; /* the registers that count as unknown in the caller */
};

/* What this CPU's compilers and runtimes do. Code analysis tests these, and never the CPU. */
struct uwc_idioms {
	/* Tables describe every instruction of a prologue, so that only epilogues need a check. */
	bool tables_cover_prologues;
	/* A prologue pushes fp first and points fp there, so the CFA is at a fixed distance. */
	bool fp_gives_cfa;
	/* Even a table's rule that loads or computes the CFA holds only for the function's body. */
	bool tables_cover_only_bodies;
	bool pushes_arguments;	    /* before a call, and pops them after it */
	bool epilogues_load_sp;	    /* some frames hold the caller's sp in a slot */
	bool has_literal_pools;	    /* constants lie among the instructions */
	bool loads_address_at_once; /* a function's address takes one instruction */
	bool pushes_all_arguments;  /* so that nearly every call has some to pop */
	/* Some callees pop arguments as they return, such as the address for a struct result. */
	bool callees_pop_arguments;
	/* Code reads the pc by calling a function that loads its return address. */
	bool has_pc_thunks;
	/* A position-independent PLT stub expects the GOT's address in `got_reg`. */
	bool plt_uses_got_reg;
	uint8_t got_reg;
	/* Epilogues and longjmp load the link register before fp, and long before sp. */
	bool loads_link_first;
	bool goexit_jumps; /* Go's root has a jump between its two nops, and not a call */
	/* makecontext's return trampoline begins by setting sp from a saved register. */
	bool trampoline_sets_sp;
	/*
	 * The register that holds the frame size during a call of the stack probe, or UWC_NO_REG.
	 */
	uint8_t stack_probe_reg;
};

struct uwc_arch {
	const char *name;
	uint32_t id; /* enum unwcore_arch */
	uint16_t elf_machine;
	uint8_t word_size;

	/* The register map. Registers go by their DWARF numbers, below UWC_MAX_REGS. */
	const char *const *reg_names;
	uint64_t callee_saved;
	uint8_t reg_count;
	uint8_t sp;
	uint8_t pc;
	uint8_t fp;  /* the usual frame pointer */
	bool has_vg; /* UWC_REG_VG, which perf numbers as DWARF does */
	/* In a sample from the kernel, all-ones in a callee-saved register means "not saved". */
	bool kernel_omits_saved_regs;
	uint8_t perf_reg_count;
	/* By perf's number: the DWARF number, or UWC_NO_REG. If two map to one, the later wins. */
	const uint8_t *from_perf;
	/* Whether such registers are this CPU's: by machine and word size, or else by the rest. */
	bool (*owns_perf_regs)(const struct uwc_perf_regs *sampled);
	struct uwc_core_layout core_layout; /* if it is all zero, this CPU's cores are refused */

	/* Code pointers. The two alignments, pointer_mask and user_end must not be 0. */
	uint8_t code_align;	 /* the least of any mode */
	uint8_t base_mode_align; /* of the instruction set whose mode bits are 0 */
	bool signs_pointers;
	uint8_t mode_mask;     /* the bits of a code pointer that choose the instruction set */
	uint64_t pointer_mask; /* the bits that the largest address space has */
	uint64_t tag_bits;     /* of a pointer, which the CPU ignores */
	uint64_t user_end;     /* without its tag, no user pointer is this high, signed or not */

	/*
	 * Prologue fixups. The core follows what `decode` says of each instruction, to find the
	 * rule where a table is missing, or is out of step with a prologue or an epilogue.
	 */
	/* Decodes the instruction at the start of `code`. False if it is invalid or cut off. */
	bool (*decode)(struct uwc_bytes code, uint16_t state, struct uwc_insn *insn);
	/*
	 * `decode` knows only calls, jumps, PLT stubs and the ends of frames, so its failure says
	 * nothing of the bytes. The core then follows no paths through functions. Needs a
	 * `scanner`.
	 */
	bool has_partial_decoder;
	/* `decode` takes a far call or jump for one instruction, whose first part is this long. */
	uint8_t far_jump_prefix;
	/* The likelier mode of the instruction at `vaddr`, in `code`. NULL without a mode_mask. */
	uint16_t (*guess_mode)(struct uwc_bytes code, uint64_t vaddr);
	const struct uwc_frame_record *frame_records; /* likeliest first */
	uint8_t frame_record_count;
	struct uwc_idioms idioms;
	/* Where frames hold vectors of a length that is not sampled: the likely ones, ORed. */
	uint16_t vector_lengths;

	/* Call-site fixups. A return address counts only if it follows a fitting call. */
	uint8_t link;	     /* gets a call's return address; UWC_NO_REG if the stack does */
	uint8_t call_push;   /* bytes that a call pushes */
	uint8_t stack_align; /* of sp at a call, by the ABI; not 0 */
	uint8_t red_zone;    /* bytes below sp that a signal leaves alone */
	/* The registers through which millicode returns. See UWC_INSN_ALTERNATE_LINK. */
	uint64_t alternate_links;
	/*
	 * Decodes a call that ends where `code` ends, in the mode of that return address. Where
	 * the bytes can be read in several ways, `choice` counts through them from 0, likeliest
	 * first. False if there is no such call.
	 */
	bool (*decode_call_before)(struct uwc_bytes code, uint16_t state, unsigned choice,
				   struct uwc_insn *insn);
	/*
	 * Precise samples take the pc and the other registers at different instants, and are
	 * repaired. That needs a `scanner`, and calls that push their return address.
	 */
	bool has_precise_skew;

	/* The kernel and the loader. */
	/* In a chain by frame pointers, the link register replaces the first record's address. */
	bool kernel_chain_has_link;
	bool signal_frame_has_record; /* of the interrupted frame pointer and link register */
	uint8_t syscall_reg;	      /* holds the number of a system call */
	uint8_t result_reg;	      /* and then its result */
	uint8_t exception_reg;	      /* carries an exception to its handler */
	uint32_t exit_syscall;	      /* ends one thread */
	/* The bytes before a PLT's first stub, which call the loader to bind an import; or 0. */
	uint8_t plt_header_size;
	uint32_t reloc_jump_slot;
	uint32_t reloc_glob_dat;
	uint32_t reloc_irelative;
	uint32_t reloc_relative;
	/* These add a symbol's value to a word of that many bits. 0 if the CPU has none. */
	uint32_t reloc_absolute_32;
	uint32_t reloc_absolute_64;
	/* If `vaddr`, inside `code`, is in a signal trampoline: the rule through its frame. */
	bool (*signal_rule)(struct uwc_bytes code, uint64_t vaddr, struct uwc_rule *rule);
	/*
	 * Rules through each kind of frame that the kernel builds for a handler, for a trampoline
	 * whose bytes are missing. `choice` counts from 0; false after the last.
	 */
	bool (*signal_layout)(unsigned choice, struct uwc_rule *rule);

	/* Each of these may be NULL. */
	const struct uwc_scanner *scanner;
	const struct uwc_index_format *index_format;
	/*
	 * Whether this is the frame in which the runtime edits registers to deliver an exception.
	 * Without it, that frame is known by its saving of `exception_reg`.
	 */
	bool (*delivers_exception)(const struct uwc_rule *rule);
	/*
	 * The rule at `offset` in one of CPython's trampolines, which has `size` bytes. False for
	 * an unknown size. Without it, the trampolines are walked by their frame records.
	 */
	bool (*cpython_rule)(uint64_t size, uint64_t offset, struct uwc_rule *rule);
	/*
	 * Rules through the function of the vdso that makes system calls, for when its bytes are
	 * missing. `choice` counts from 0, likeliest first; false after the last.
	 */
	bool (*syscall_stub_layout)(unsigned choice, struct uwc_rule *rule);
	/* Writes an instruction for people. Without it, `explain` shows its bytes and effect. */
	void (*disassemble)(struct uwc_bytes code, uint16_t state, char *text, size_t size);
};

/* The length of a sample's array of registers, which goes by their DWARF numbers. */
#define UWC_SAMPLE_REGS (UWC_REG_VG + 1)

static inline bool uwc_arch_is_user_pointer(const struct uwc_arch *arch, uint64_t pointer)
{
	return (pointer & ~arch->tag_bits) < arch->user_end;
}

/* Whether a rule may name this DWARF register. */
static inline bool uwc_arch_tracks(const struct uwc_arch *arch, uint64_t reg)
{
	return reg < UWC_MAX_REGS || (reg == UWC_REG_VG && arch->has_vg);
}

/* Whether a rule is for millicode, whose caller has the same registers but for the slots. */
static inline bool uwc_rule_is_for_millicode(const struct uwc_arch *arch,
					     const struct uwc_rule *rule)
{
	return rule->ra.where == UWC_IS_REG && rule->ra.base < UWC_MAX_REGS &&
	       arch->alternate_links & UWC_BIT(rule->ra.base);
}

/* `known`, without the registers that a kernel sample says were not saved on entry. */
uint64_t uwc_arch_drop_unsaved_regs(const struct uwc_arch *arch, const uint64_t *regs,
				    uint64_t known);
/* Fills in the registers that were sampled, and returns their mask. */
uint64_t uwc_arch_translate_perf_regs(const struct uwc_arch *arch,
				      const struct uwc_perf_regs *sampled,
				      uint64_t regs[UWC_SAMPLE_REGS]);

/* The rule through a frame record of that mode. `choice` counts from 0; false after the last. */
bool uwc_arch_frame_record(const struct uwc_arch *arch, unsigned choice, uint16_t state,
			   struct uwc_rule *rule);

/* For messages about an ELF machine that may not be built in. NULL if Linux hardly runs on it. */
const char *uwc_elf_machine_name(uint16_t elf_machine);

/* Each returns NULL for an architecture that is not built in. */
const struct uwc_arch *uwc_arch_by_id(uint32_t id);
const struct uwc_arch *uwc_arch_by_elf(uint16_t elf_machine, uint8_t word_size);
/* Of a kernel's own tasks, by uname's name for it. */
const struct uwc_arch *uwc_arch_by_machine(const char *machine);
const struct uwc_arch *uwc_arch_by_perf_regs(const struct uwc_perf_regs *sampled);
