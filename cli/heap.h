/* SPDX-License-Identifier: MIT */
/* Tuning malloc for a replay. */
#pragma once

/* Call it before any thread starts. */
void heap_prepare(void);
