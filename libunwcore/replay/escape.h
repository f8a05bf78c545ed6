/* SPDX-License-Identifier: MIT */
/* Appends untrusted names so that they stay text, whatever bytes they hold. */
#pragma once

#include "base/text.h"

/* Control characters, direction overrides and bytes that are not UTF-8 become \xNN. */
void uwc_text_escaped(struct uwc_text *text, const char *name);
/*
 * Like uwc_text_escaped(), and turns ';', which separates the frames of a folded stack, into ':'.
 */
void uwc_text_frame_name(struct uwc_text *text, const char *name);
/* Appends a quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
void uwc_text_json(struct uwc_text *text, const char *name);
/* Appends text that is already escaped as the content of an XML element. */
void uwc_text_xml(struct uwc_text *text, const char *bytes, size_t size);
