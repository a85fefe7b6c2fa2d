/* Follows greenlets, and so gevent and eventlet. Without the lock. */
#pragma once

void greenlets_import_module(const char *name);
