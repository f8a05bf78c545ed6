/* SPDX-License-Identifier: MIT */
/* Recognises the language runtimes whose stacks need advice of their own. */
#pragma once

#include "replay/location.h"

enum runtime {
	RUNTIME_NONE,
	RUNTIME_JAVA,
	RUNTIME_NODE,
	RUNTIME_DOTNET,
	RUNTIME_LUAJIT,
	RUNTIME_CPYTHON,
	RUNTIME_GO
};

/* `patterns` are those of fnmatch(), and end with NULL. A `name` of NULL matches none. */
bool matches_any(const char *name, const char *const *patterns);
/* Whether a frame with UNWCORE_FRAME_STARTER is the C library's. It may read symbols. */
bool is_start_up_code(const struct uwc_frame_location *starter);
/* By the name of a thread, or the base name of a file. */
enum runtime runtime_of_name(const char *name);
/* The runtime that the location's module is, or has linked in. It may read the file. */
enum runtime runtime_of_module(const struct uwc_frame_location *location);
