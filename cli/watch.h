/* SPDX-License-Identifier: MIT */
/* Notices that the recording has been written to since its replay began. */
#pragma once

#include <stdbool.h>

#define RECORDING_CHANGED "the recording was cut or written to while it was being read"

/* Call it before each recording is opened, while no other thread runs. */
void watch_begin(const char *recording);
/* The name of the current recording, for a message. */
const char *watch_name(void);
/* A signal handler may call these two. */
bool watch_has_changed(void);
/* Says on standard error which file has raised SIGBUS, as far as that is known. */
void watch_report_lost_page(void);
