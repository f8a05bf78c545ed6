// SPDX-License-Identifier: MIT
// Samples stepped threads as each case's hardware would, and writes the recordings and the truth.
#pragma once

#include "options.h"
#include "thread.h"

/* Recordings carry made-up ids, so that they are the same on every run. */
#define RECORDED_PID 1000

struct recorder *recorder_open(const struct options *options, const struct tracee *tracee);
void recorder_new_thread(struct recorder *recorder, const struct thread *thread);
/* Record the mappings that are new since the last call. */
void recorder_scan_maps(struct recorder *recorder);
/*
 * @thread is about to execute an instruction, having finished the previous one. With a timer, that
 * instruction is sampled unless an earlier sample still awaits an interrupt.
 */
void recorder_observe(struct recorder *recorder, const struct thread *thread);
bool recorder_awaits_interrupt(const struct recorder *recorder);
/* @thread has just been called. */
void recorder_called(struct recorder *recorder, const struct thread *thread);
/* @thread is entering the kernel, so the interrupts that are due come now. */
void recorder_interrupt(struct recorder *recorder, const struct thread *thread);
void recorder_close(struct recorder *recorder);
