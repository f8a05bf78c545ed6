/* SPDX-License-Identifier: MIT */
/* The lock for calls into libraries that keep global state, such as libtraceevent's parser. */
#pragma once

/* There is one for the whole process. No other lock is taken while it is held. */
void uwc_process_lock(void);
void uwc_process_unlock(void);
