/* SPDX-License-Identifier: MIT */
/*
 * A replay takes no lock of its own. A caller that shares its locations or its profile between
 * threads, as the command does, lends it a monitor: a mutex with a condition variable. A caller
 * with one thread passes NULL.
 */
#pragma once

enum uwc_monitor_action {
	UWC_MONITOR_ENTER,
	UWC_MONITOR_LEAVE,
	/* These two happen inside the monitor. */
	UWC_MONITOR_WAIT,
	UWC_MONITOR_NOTIFY_ALL
};

typedef void uwc_monitor(enum uwc_monitor_action action);

static inline void uwc_use_monitor(uwc_monitor *monitor, enum uwc_monitor_action action)
{
	if (monitor)
		monitor(action);
}
