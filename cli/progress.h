/* SPDX-License-Identifier: MIT */
/* A progress bar or a status line on standard error, for runs that last. */
#pragma once

#include <stdint.h>

/* Without this call, or if standard error is no terminal, the next two do nothing. */
void progress_enable(void);
/* One caller at a time. `bytes_total` is 0 if it is not known. */
void progress_update(uint64_t samples, uint64_t bytes_read, uint64_t bytes_total);
/* The same two for the status of a recording, which shares the terminal with a program. */
void progress_enable_for_recording(void);
void progress_show_recording(uint64_t samples, int64_t nanoseconds);
/* Makes room for a message. Any thread. */
void progress_clear(void);
