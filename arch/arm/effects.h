/* SPDX-License-Identifier: MIT */
/* The effects that ARM and Thumb instructions have in common, whatever their encoding. */
#pragma once

#include "arch/arm/emit.h"
#include "arch/arm/target.h"

/* One instruction in progress. Every function here accepts the pc as a source or destination. */
struct arm_decoder {
	struct uwc_insn *insn;
	uint32_t pc; /* as the instruction reads it */
	bool thumb;
	bool in_it_block;
};

/* A constant, or a register times `scale`. A scale of 0 is a shift that no product describes. */
struct arm_operand {
	uint8_t reg;
	int16_t scale;
	int32_t imm;
};

static inline struct arm_operand arm_constant(uint32_t value)
{
	return (struct arm_operand){ .reg = NONE, .imm = (int32_t)value };
}

static inline struct arm_operand arm_shifted(unsigned reg, unsigned type, unsigned amount)
{
	return (struct arm_operand){ .reg = reg,
				     .scale = type == 0 && amount < 15 ? 1 << amount : 0 };
}

static inline struct arm_operand arm_register(unsigned reg)
{
	return arm_shifted(reg, 0, 0);
}

static inline struct arm_operand arm_negated(struct arm_operand operand, bool negate)
{
	if (negate) {
		operand.scale = -operand.scale;
		operand.imm = (int32_t)(0 - (uint32_t)operand.imm);
	}
	return operand;
}

/* Numbered as in ARM encodings. */
enum arm_alu {
	ARM_AND,
	ARM_EOR,
	ARM_SUB,
	ARM_RSB,
	ARM_ADD,
	ARM_ADC,
	ARM_SBC,
	ARM_RSC,
	ARM_TST,
	ARM_TEQ,
	ARM_CMP,
	ARM_CMN,
	ARM_ORR,
	ARM_MOV,
	ARM_BIC,
	ARM_MVN
};

struct arm_transfer {
	bool load;
	bool is_signed;
	bool post_index; /* implies write-back */
	bool write_back;
	uint8_t width; /* 8 moves `reg` and `second` */
	uint8_t reg;
	uint8_t second;
	uint8_t base;
	struct arm_operand offset;
};

struct arm_block {
	bool load;
	bool increment;
	bool before;
	bool write_back;
	uint8_t base;
	uint16_t regs;
};

/* Each returns false if the instruction is one that user code cannot hold. */
bool uwc_arm_clobber(struct arm_decoder *decoder, unsigned reg);
bool uwc_arm_clobber_two(struct arm_decoder *decoder, unsigned first, unsigned second);
bool uwc_arm_alu(struct arm_decoder *decoder, enum arm_alu alu, bool sets_flags, unsigned reg,
		 unsigned first, struct arm_operand second);
bool uwc_arm_move_half(struct arm_decoder *decoder, unsigned reg, uint32_t half, bool top);
bool uwc_arm_extend(struct arm_decoder *decoder, unsigned reg, unsigned from, unsigned width,
		    bool is_signed);
bool uwc_arm_transfer(struct arm_decoder *decoder, struct arm_transfer transfer);
bool uwc_arm_block(struct arm_decoder *decoder, struct arm_block block);
/* VFP, NEON and coprocessor instructions; the top four bits of `word` do not matter. */
bool uwc_arm_coprocessor(struct arm_decoder *decoder, uint32_t word);
bool uwc_arm_neon_transfer(struct arm_decoder *decoder, uint32_t word);
bool uwc_arm_branch(struct arm_decoder *decoder, enum uwc_flow flow, int64_t offset, bool exchange);
bool uwc_arm_branch_to_register(struct arm_decoder *decoder, unsigned reg, bool link);
bool uwc_arm_syscall(struct arm_decoder *decoder);
bool uwc_arm_trap(struct arm_decoder *decoder);

bool uwc_arm_decode_a32(struct arm_decoder *decoder, uint32_t word);
bool uwc_arm_decode_thumb16(struct arm_decoder *decoder, uint16_t half);
/* The first halfword is the high half of `word`. */
bool uwc_arm_decode_thumb32(struct arm_decoder *decoder, uint32_t word);
