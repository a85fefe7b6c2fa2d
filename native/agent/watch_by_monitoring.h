/* The watch from 3.12. */
#pragma once

void watch_begin_monitoring(void);
void watch_end_monitoring(void);
