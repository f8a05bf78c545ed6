/* SPDX-License-Identifier: MIT */
/* Limits of the kernel's samples, which both the recorder and the advice have to know. */
#pragma once

/* A record's size has 16 bits. The kernel shortens a dump by what the other fields take. */
#define MAX_DUMP_BYTES 65528
/* The default of the sysctl kernel.perf_event_max_stack. */
#define DEFAULT_MAX_STACK 127
