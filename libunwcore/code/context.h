/* SPDX-License-Identifier: MIT */
/* The inside of struct uwc_code, and what a module's tables and symbols say of its layout. */
#pragma once

#include "code/code.h"
#include "code/decoded.h"
#include "code/image.h"
#include "code/memo.h"
#include "code/sites.h"

/* One search may run while another waits for its answer, so each purpose has its own. */
enum uwc_search_use {
	UWC_SEARCH_FRAME,
	UWC_SEARCH_CALLEE,
	UWC_SEARCH_USES
};

struct uwc_code {
	struct uwc_account *account; /* the worker's */
	struct uwc_image_cache image;
	struct uwc_decoded decoded;
	struct uwc_memo memo;
	struct uwc_known_stretch *stretches; /* NULL until it is used */
	struct uwc_search *searches[UWC_SEARCH_USES];
};

/* Another instruction of the same module, named by a code pointer with its mode bits. */
static inline struct uwc_place uwc_place_at(const struct uwc_place *other, uint64_t pointer)
{
	uint64_t mode_mask = other->arch->mode_mask;

	return (struct uwc_place){ .arch = other->arch,
				   .module = other->module,
				   .vaddr = pointer & ~mode_mask,
				   .state = pointer & mode_mask,
				   .state_known = true };
}

static inline struct uwc_place uwc_place_with_mode(struct uwc_code *code,
						   const struct uwc_place *place)
{
	struct uwc_place known = *place;

	known.state = uwc_code_mode(code, place);
	known.state_known = true;
	return known;
}

static inline uint64_t uwc_place_pointer(const struct uwc_place *place)
{
	return place->vaddr | (place->state & place->arch->mode_mask);
}

/* An address within the instruction whose frame a place stands for. */
static inline uint64_t uwc_place_inside(const struct uwc_place *place)
{
	return place->vaddr - place->is_return;
}

static inline uint64_t uwc_insn_target(const struct uwc_arch *arch, const struct uwc_insn *insn)
{
	return insn->target | (insn->target_state & arch->mode_mask);
}

/* The fixed word that an indirect call or jump goes through, or 0. */
static inline uint64_t uwc_insn_slot(const struct uwc_insn *insn)
{
	const struct uwc_op *op = &insn->ops[0];
	bool is_fixed = insn->op_count == 1 && op->kind == UWC_OP_LOAD && op->base == UWC_NO_REG &&
			op->index == UWC_NO_REG;

	return is_fixed ? (uint64_t)op->imm : 0;
}

static inline bool uwc_code_executable(struct uwc_code *code, unwcore_module *module,
				       uint64_t vaddr)
{
	return uwc_image_access(&code->image, module, vaddr) & UWC_ACCESS_EXECUTE;
}

/* An unsigned number of `width` bytes from the image. */
bool uwc_code_number(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, size_t width,
		     uint64_t *number);
/* Up to `before` bytes that end at the place, and up to `after` from it on. */
struct uwc_bytes uwc_code_around(struct uwc_code *code, const struct uwc_place *place,
				 uint8_t *buffer, size_t before, size_t after);
/* Counts through the ways to read a call that ends at the place. */
bool uwc_code_call_before(struct uwc_code *code, const struct uwc_place *place, unsigned choice,
			  struct uwc_insn *call);

struct uwc_bounds {
	struct uwc_range range;
	bool exact;	/* the range is one function or one part of it; else it may hold many */
	uint64_t first; /* a pointer to the range's first instruction if that starts one, or 0 */
};

struct uwc_bounds uwc_code_bounds(struct uwc_code *code, const struct uwc_place *place);

/* perf inject --jit makes a file of each function, so direct calls lead from file to file. */
bool uwc_is_injected(const struct uwc_place *place);

/* False if only the look of the code can tell the mode. */
bool uwc_code_certain_mode(struct uwc_code *code, const struct uwc_place *place, uint16_t *mode);
/* The GOT slot that the PLT stub at a place jumps through, or 0 if there is no stub. */
uint64_t uwc_code_stub_slot(struct uwc_code *code, const struct uwc_place *place);

/* What the loader puts in a word that code calls or jumps through. */
struct uwc_binding {
	bool bound;	  /* false for a plain variable */
	bool ifunc;	  /* `target` is its resolver */
	bool returns;	  /* false for an import that is known not to */
	uint64_t target;  /* or else the function of that name in the same module, or 0 */
	const char *name; /* of an import, or empty */
};

/* NULL if out of memory. It lasts as long as the memo's entries do. */
const struct uwc_binding *uwc_code_binding(struct uwc_code *code, unwcore_module *module,
					   uint64_t slot);
/* The module's PLT stubs, by address. They last as long as the memo's entries do. */
size_t uwc_code_stubs(struct uwc_code *code, unwcore_module *module,
		      const struct uwc_plt_stub **stubs);
/* Where an unbound PLT stub goes, or 0. */
uint64_t uwc_code_lazy_entry(struct uwc_code *code, const struct uwc_place *place);
