/* SPDX-License-Identifier: MIT */
/*
 * HotSpot's compiled Java code pushes fp, but sets it only under -XX:+PreserveFramePointer.
 * Otherwise fp often still points at a frame of the interpreter, or of the stub by which the VM
 * calls Java. These tell whether that is so for JIT code at `pc`, whose frame begins at `sp`.
 */
#pragma once

#include "walk/walk.h"

/* From sp to the CFA: a record, the interpreter's own slots, and its callee's record. */
#define UWC_LEAST_BYTES_BELOW_INTERPRETER 96

bool uwc_is_below_hotspot_interpreter(struct uwc_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp);
bool uwc_is_below_hotspot_call_stub(struct uwc_walk *walk, uint64_t pc, uint64_t sp, uint64_t fp);
