/* SPDX-License-Identifier: MIT */
/* What the recording machine's CPU and kernel imply for the registers of its exact samples. */
#pragma once

#include "input/perfdata/header.h"

/* Derives the host's other fields from its strings. */
void uwc_host_classify(struct uwc_host *host);
/*
 * The enum unwcore_skew to expect of an exact user-mode sample. It is only a prior: distributions
 * backport the kernel changes that it depends on.
 */
uint32_t uwc_precise_skew(const struct uwc_host *host, const struct uwc_perf_event *event,
			  const struct uwc_sample_parts *parts);
/* Whether a kernel-made chain starts at the interrupt's ip, and not at the precise one. */
bool uwc_chain_starts_at_interrupt(const struct uwc_host *host);
