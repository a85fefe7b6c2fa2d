/* What no Python object tells of: native memory, the objects that native code holds, and garbage.
 *
 * Any word that is the address of a live block is taken for a pointer to it. */
#pragma once

/* After the walk from the roots. Afterwards, every live block is in the graph. */
void native_add_the_rest(void);
