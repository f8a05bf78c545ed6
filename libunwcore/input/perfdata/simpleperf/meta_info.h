/* SPDX-License-Identifier: MIT */
/* simpleperf's feature of keys and values. */
#pragma once

#include "input/perfdata/header.h"

/* Notes the recorder's version, the date, and the names of the events. */
int uwc_simpleperf_decode_meta_info(struct uwc_header *header, struct uwc_cursor body);
