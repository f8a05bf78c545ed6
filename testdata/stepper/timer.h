// SPDX-License-Identifier: MIT
// Samples a program that runs freely, for programs too large to step all the way.
#pragma once

#include "recorder.h"

/* Stop @thread, the program's first, by the options' timer, and step it through each skid. */
void sample_by_timer(const struct options *options, const struct tracee *tracee,
		     struct thread *thread, struct recorder *recorder);
