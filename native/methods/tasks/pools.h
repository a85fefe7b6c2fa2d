/* Sees jobs go into pools and come out, by the C functions that the pools' own code calls. */
#pragma once

void pools_import_module(const char *name);
