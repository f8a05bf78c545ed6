/* SPDX-License-Identifier: MIT */
/* What instructions do to their frame. */
#pragma once

#include "arch/frame_effect.h"
#include "code/code.h"

bool uwc_code_unbound_effect(struct uwc_code *code, const struct uwc_pc *pc,
			     struct uwc_frame_effect *effect);
/* The same, but a call or jump through a GOT slot that the module itself defines becomes direct. */
bool uwc_code_frame_effect(struct uwc_code *code, const struct uwc_pc *pc,
			   struct uwc_frame_effect *effect);
/* Whether decoding the bytes before a pc comes to an instruction that starts there. */
bool uwc_code_starts_insn(struct uwc_code *code, const struct uwc_pc *pc);
/* Whether it comes to a call that ends there, and not only to bytes that look like one. */
bool uwc_code_ends_call(struct uwc_code *code, const struct uwc_pc *pc);
