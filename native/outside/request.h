/* What the recorder asked of the sampler, and where its answers go. */
#pragma once

#include "outside/request_format.h"
#include "spool/facts.h"

extern struct request request;
extern struct spool_writer writer;

void notice_once(enum notice_kind notice);
