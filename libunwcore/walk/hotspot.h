/* SPDX-License-Identifier: MIT */
/*
 * HotSpot's compiled Java code pushes fp, but sets it only under -XX:+PreserveFramePointer.
 * Otherwise fp often still points at a frame of the interpreter, or of the stub by which the VM
 * calls Java.
 */
#pragma once

#include "walk/walk.h"

static inline bool uwc_runs_hotspot(const struct uwc_walk *walk)
{
	return walk->space->jit_runtimes & UWC_JIT_HOTSPOT;
}

/* Whether fp is a frame of the interpreter, and the word at sp the return address of its call. */
bool uwc_hotspot_has_just_called(const struct uwc_stack *stack, uint64_t sp, uint64_t fp);
/* Whether fp is such a frame further out than the JIT code at `pc`, whose frame begins at `sp`. */
bool uwc_is_below_hotspot_interpreter(struct uwc_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp);
bool uwc_is_below_hotspot_call_stub(struct uwc_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp);
